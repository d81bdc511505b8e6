import type { SQSHandler } from "aws-lambda";
import { awsServices } from "../aws/aws-services.ts";
import { ingestBatch } from "../aws/sqs-batches.ts";

const services = awsServices();

export const handler: SQSHandler = (event) => ingestBatch(services, event);
