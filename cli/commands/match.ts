import { compileConstraint } from "../../core/constraint/compile.ts";
import { termWarnings } from "../../core/constraint/term-check.ts";
import { compareText } from "../../core/util/records.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { Client } from "../client/client.ts";
import { readSampleDevice } from "../input/read-documents.ts";
import { deviceTable } from "../output/fleet-tables.ts";
import { note, printValue, warn } from "../output/print.ts";
import type { CommonOptions } from "../program/options.ts";

export async function run(options: CommonOptions & { file?: string }, where: string): Promise<number> {
  const constraint = compileConstraint(where);
  if (options.file !== undefined) {
    const { name, properties } = await readSampleDevice(options.file);
    const matches = constraint({ "drover.name": name, ...properties });
    printValue(options.output, { device: name, matches }, () => [`${name} ${matches ? "matches" : "does not match"}`]);
    return matches ? exitCodes.done : exitCodes.failed;
  }
  const { items, terms = [] } = await (await Client.open(options)).all("query/devices", { where });
  items.sort((a, b) => compareText(a.name, b.name));
  for (const warning of termWarnings(terms)) warn(warning);
  if (items.length === 0) note("no device matches");
  printValue(options.output, items, () => (items.length > 0 ? deviceTable(items) : []));
  return exitCodes.done;
}
