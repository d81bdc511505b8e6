import { Refusal } from "../../core/errors.ts";
import { Client } from "../client.ts";
import { conclude } from "../conclude.ts";
import type { CommonOptions } from "../options.ts";
import type { WaitOptions } from "../wait.ts";

export async function run(options: CommonOptions & WaitOptions, change: string): Promise<number> {
  if (!/^\d{1,12}$/.test(change)) throw new Refusal(`${JSON.stringify(change)} is not the number of a change`);
  const client = await Client.open(options);
  return conclude(client, await client.call("query/change", { change: Number(change) }), options);
}
