import { CloudFormationClient, DescribeStacksCommand } from "@aws-sdk/client-cloudformation";
import { type ContextFile, contextFormat } from "../../core/api/context.ts";
import { errorMessage, UnreachableError, ValidationError } from "../../core/util/errors.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { credentialProvider, explainCredentials, requestHandler } from "../client/aws-credentials.ts";
import { Client } from "../client/client.ts";
import { saveContext, writeContext } from "../client/context.ts";
import { httpsTransport } from "../client/transport.ts";
import { printValue, warn } from "../output/print.ts";
import type { CommonOptions } from "../program/options.ts";

type Options = CommonOptions & { stack: string; region?: string; profile?: string };

export async function run({ stack, profile, output, ...options }: Options): Promise<number> {
  if (!/^[A-Za-z][A-Za-z0-9-]*$/.test(stack))
    throw new ValidationError(`${JSON.stringify(stack)} is not a stack's name`);
  const cloudFormation = new CloudFormationClient({
    region: options.region,
    profile,
    credentials: credentialProvider(profile),
    requestHandler,
  });
  const region = await cloudFormation.config.region().catch(() => {
    throw new ValidationError("no AWS region is set; give --region, or set AWS_REGION");
  });
  const { Stacks } = await cloudFormation.send(new DescribeStacksCommand({ StackName: stack })).catch((error) => {
    if (/does not exist/.test(errorMessage(error)))
      throw new ValidationError(`there is no stack ${stack} in ${region}`);
    throw error instanceof UnreachableError
      ? error
      : new UnreachableError(explainCredentials(errorMessage(error), profile));
  });
  const url = Stacks?.[0]?.Outputs?.find(({ OutputKey }) => OutputKey === "DroverApiUrl")?.OutputValue;
  if (!url)
    throw new ValidationError(
      `the stack ${stack} has no output DroverApiUrl, so it does not contain Drover or has not finished deploying`,
    );

  const context: ContextFile = { format: contextFormat, kind: "aws", url, stack, region, profile };
  await new Client(httpsTransport(context)).call("query/deployments", { names: [] });
  const path = await writeContext(`${stack}.${region}${profile ? `.${encodeURIComponent(profile)}` : ""}`, context);
  await saveContext(path);
  if (process.env.DROVER_CONTEXT) warn("DROVER_CONTEXT is set, and overrides the saved context");
  printValue(output, { stack, region, url, context: path }, () => [
    `connected to ${stack} in ${region}; the context is ${path}`,
  ]);
  return exitCodes.done;
}
