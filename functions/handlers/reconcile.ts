import type { SQSHandler } from "aws-lambda";
import { awsServices } from "../aws/aws-services.ts";
import { reconcileBatch } from "../aws/sqs-batches.ts";

const services = awsServices();

/** This leaves enough time to finish a page of devices and save the cursor. */
const reserveMs = 10_000;

export const handler: SQSHandler = (event, context) =>
  reconcileBatch(services, event, () => context.getRemainingTimeInMillis() > reserveMs);
