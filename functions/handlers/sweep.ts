import { awsServices } from "../aws/aws-services.ts";
import { sweep } from "../sweep.ts";

const services = awsServices();

export const handler = (): Promise<void> => sweep(services);
