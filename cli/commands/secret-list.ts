import { exitCodes } from "../../core/exit-codes.ts";
import { table } from "../../core/table.ts";
import { Client } from "../client.ts";
import type { CommonOptions } from "../options.ts";
import { printValue } from "../output/print.ts";

export async function run(options: CommonOptions): Promise<number> {
  const { items } = await (await Client.open(options)).all("query/secrets", {});
  const rows = items.map(({ name, version, updated, by, registry }) => [name, version, updated, by, registry ?? ""]);
  printValue(options.output, items, () => table(["NAME", "VERSION", "UPDATED", "BY", "LOGIN FOR"], rows));
  return exitCodes.done;
}
