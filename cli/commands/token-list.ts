import { exitCodes } from "../../core/exit-codes.ts";
import { compareText } from "../../core/records.ts";
import { table } from "../../core/table.ts";
import { Client } from "../client.ts";
import type { CommonOptions } from "../options.ts";
import { printValue } from "../output/print.ts";

export async function run(options: CommonOptions): Promise<number> {
  const { items } = await (await Client.open(options)).all("query/tokens", {});
  items.sort((a, b) => compareText(a.expires, b.expires));
  const rows = items.map(({ id, used, uses, expires, device, replace, by }) => {
    return [id, `${used} of ${uses}`, expires, `${device ?? "any new name"}${replace ? ", replacing" : ""}`, by];
  });
  printValue(options.output, items, () => table(["ID", "USED", "EXPIRES", "FOR", "BY"], rows));
  return exitCodes.done;
}
