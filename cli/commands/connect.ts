import { CloudFormationClient, DescribeStacksCommand } from "@aws-sdk/client-cloudformation";
import { type ContextFile, contextFormat } from "../../core/context.ts";
import { messageOf, Refusal, Unreachable } from "../../core/errors.ts";
import { exitCodes } from "../../core/exit-codes.ts";
import { credentialsOf, explainCredentials, requestHandler } from "../aws-credentials.ts";
import { Client } from "../client.ts";
import { saveContext, writeContext } from "../context.ts";
import type { CommonOptions } from "../options.ts";
import { printValue, warn } from "../output/print.ts";
import { httpsTransport } from "../transport.ts";

type Options = CommonOptions & { stack: string; region?: string; profile?: string };

export async function run({ stack, profile, output, ...options }: Options): Promise<number> {
  if (!/^[A-Za-z][A-Za-z0-9-]*$/.test(stack)) throw new Refusal(`${JSON.stringify(stack)} is not a stack's name`);
  const cloudFormation = new CloudFormationClient({
    region: options.region,
    profile,
    credentials: credentialsOf(profile),
    requestHandler,
  });
  const region = await cloudFormation.config.region().catch(() => {
    throw new Refusal("no AWS region is set; give --region, or set AWS_REGION");
  });
  const { Stacks } = await cloudFormation.send(new DescribeStacksCommand({ StackName: stack })).catch((error) => {
    if (/does not exist/.test(messageOf(error))) throw new Refusal(`there is no stack ${stack} in ${region}`);
    throw error instanceof Unreachable ? error : new Unreachable(explainCredentials(messageOf(error), profile));
  });
  const url = Stacks?.[0]?.Outputs?.find(({ OutputKey }) => OutputKey === "DroverApiUrl")?.OutputValue;
  if (!url)
    throw new Refusal(`the stack ${stack} has no output DroverApiUrl, so it holds no Drover or is not complete`);

  const context: ContextFile = { format: contextFormat, kind: "aws", url, stack, region, profile };
  await new Client(httpsTransport(context)).call("query/deployments", { names: [] });
  const path = await writeContext(`${stack}.${region}${profile ? `.${encodeURIComponent(profile)}` : ""}`, context);
  await saveContext(path);
  if (process.env.DROVER_CONTEXT) warn("DROVER_CONTEXT is set, and goes before the saved context");
  printValue(output, { stack, region, url, context: path }, () => [
    `connected to ${stack} in ${region}; the context is ${path}`,
  ]);
  return exitCodes.done;
}
