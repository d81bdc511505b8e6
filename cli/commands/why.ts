import { exitCodes } from "../../terminal/exit-codes.ts";
import { Client } from "../client/client.ts";
import { printValue } from "../output/print.ts";
import { whyLines } from "../output/why-output.ts";
import type { CommonOptions } from "../program/options.ts";

export async function run(options: CommonOptions, device: string, workload: string): Promise<number> {
  const why = await (await Client.open(options)).call("query/why", { device, workload });
  printValue(options.output, why, () => whyLines(why));
  return exitCodes.done;
}
