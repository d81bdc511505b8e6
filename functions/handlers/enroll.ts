import { handle } from "hono/aws-lambda";
import { enrollApp } from "../api/app.ts";
import { awsServices } from "../aws/aws-services.ts";

export const handler: ReturnType<typeof handle> = handle(enrollApp(awsServices()));
