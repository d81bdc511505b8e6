import { exitCodes } from "../../core/exit-codes.ts";
import { checkName } from "../../core/model/names.ts";
import { plural } from "../../core/text.ts";
import { Client } from "../client.ts";
import type { CommonOptions } from "../options.ts";
import { printValue } from "../output/print.ts";

export async function run(options: CommonOptions, names: string[]): Promise<number> {
  for (const name of names) checkName(name);
  const { items } = await (await Client.open(options)).all("resync", { devices: names.length > 0 ? names : undefined });
  printValue(options.output, { devices: items.sort() }, () => [
    `asked ${plural(items.length, "device")} to report; "drover get devices" shows which are in sync`,
  ]);
  return exitCodes.done;
}
