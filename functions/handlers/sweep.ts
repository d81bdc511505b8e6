import type { Context } from "aws-lambda";
import { awsServices } from "../aws/aws-services.ts";
import { sweep } from "../sweep/sweep.ts";

const services = awsServices();

/** Enough to finish the calls that are under way. */
const reserveMs = 5000;

export const handler = (_event: unknown, context: Context): Promise<void> =>
  sweep(services, () => context.getRemainingTimeInMillis() > reserveMs);
