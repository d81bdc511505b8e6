import type { Context } from "hono";
import { handle } from "hono/aws-lambda";
import { operatorApp } from "../api/operator-app.ts";
import { awsServices } from "../aws/aws-services.ts";

/** API Gateway has checked the signature, and names the principal. */
const caller = (c: Context): string | undefined => c.env.event.requestContext.authorizer?.iam?.userArn;

export const handler: ReturnType<typeof handle> = handle(operatorApp(awsServices(), { caller }));
