import { compareText } from "../../core/util/records.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { table } from "../../terminal/table.ts";
import { Client } from "../client/client.ts";
import { printValue } from "../output/print.ts";
import type { CommonOptions } from "../program/options.ts";

export async function run(options: CommonOptions): Promise<number> {
  const { items } = await (await Client.open(options)).all("query/tokens", {});
  items.sort((a, b) => compareText(a.expires, b.expires));
  const rows = items.map(({ id, used, uses, expires, device, replace, by }) => {
    return [id, `${used} of ${uses}`, expires, `${device ?? "any new name"}${replace ? ", replacing" : ""}`, by];
  });
  printValue(options.output, items, () => table(["ID", "USED", "EXPIRES", "FOR", "BY"], rows));
  return exitCodes.done;
}
