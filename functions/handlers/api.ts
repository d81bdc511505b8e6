import type { Context } from "hono";
import { handle } from "hono/aws-lambda";
import { operatorApp } from "../api/app.ts";
import { awsServices } from "../aws/aws-services.ts";
import { setting } from "../aws/environment.ts";

/** API Gateway has checked the signature, and names the principal. */
const caller = (c: Context): string | undefined => c.env.event.requestContext.authorizer?.iam?.userArn;

/** An event names only a host, without scheme or port. A host other than the stack's own is a custom domain. */
function deviceUrl(origin: string): string {
  const own = setting("DROVER_API_URL");
  return new URL(own).hostname === new URL(origin).hostname ? own : origin;
}

export const handler: ReturnType<typeof handle> = handle(operatorApp(awsServices(), { caller, deviceUrl }));
