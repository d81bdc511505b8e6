import { plural } from "../../core/util/text.ts";
import { checkName } from "../../core/validation/names.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { Client } from "../client/client.ts";
import { printValue } from "../output/print.ts";
import type { CommonOptions } from "../program/options.ts";

export async function run(options: CommonOptions, names: string[]): Promise<number> {
  for (const name of names) checkName(name);
  const { items } = await (await Client.open(options)).all("resync", { devices: names.length > 0 ? names : undefined });
  printValue(options.output, { devices: items.sort() }, () => [
    `asked ${plural(items.length, "device")} to report; "drover get devices" shows which are in sync`,
  ]);
  return exitCodes.done;
}
