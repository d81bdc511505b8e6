import { compileConstraint } from "../../core/constraint/compile.ts";
import { exitCodes } from "../../core/exit-codes.ts";
import { compareText } from "../../core/records.ts";
import { Client } from "../client.ts";
import { readSampleDevice } from "../input/read-documents.ts";
import type { CommonOptions } from "../options.ts";
import { deviceTable } from "../output/fleet-tables.ts";
import { note, printValue } from "../output/print.ts";

export async function run(options: CommonOptions & { file?: string }, where: string): Promise<number> {
  const constraint = compileConstraint(where);
  if (options.file !== undefined) {
    const { name, properties } = await readSampleDevice(options.file);
    const matches = constraint({ "drover.name": name, ...properties });
    printValue(options.output, { device: name, matches }, () => [`${name} ${matches ? "matches" : "does not match"}`]);
    return matches ? exitCodes.done : exitCodes.failed;
  }
  const { items } = await (await Client.open(options)).all("query/devices", { where });
  items.sort((a, b) => compareText(a.name, b.name));
  if (items.length === 0) note("no device matches");
  printValue(options.output, items, () => (items.length > 0 ? deviceTable(items) : []));
  return exitCodes.done;
}
