import { ValidationError } from "../../core/util/errors.ts";
import { Client } from "../client/client.ts";
import type { CommonOptions } from "../program/options.ts";
import type { WaitOptions } from "../wait/poll.ts";
import { waitAndReport } from "../wait/wait-and-report.ts";

export async function run(options: CommonOptions & WaitOptions, change: string): Promise<number> {
  if (!/^\d{1,12}$/.test(change)) throw new ValidationError(`${JSON.stringify(change)} is not the number of a change`);
  const client = await Client.open(options);
  return waitAndReport(client, await client.call("query/change", { change: Number(change) }), options);
}
