import { exitCodes } from "../../terminal/exit-codes.ts";
import { table } from "../../terminal/table.ts";
import { Client } from "../client/client.ts";
import { printValue } from "../output/print.ts";
import type { CommonOptions } from "../program/options.ts";

export async function run(options: CommonOptions): Promise<number> {
  const { items } = await (await Client.open(options)).all("query/secrets", {});
  const rows = items.map(({ name, version, updated, by, registry }) => [name, version, updated, by, registry ?? ""]);
  printValue(options.output, items, () => table(["NAME", "VERSION", "UPDATED", "BY", "LOGIN FOR"], rows));
  return exitCodes.done;
}
