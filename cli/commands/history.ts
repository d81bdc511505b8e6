import { documentKinds } from "../../core/documents/kinds.ts";
import type { HistoryEntry } from "../../core/explain/history.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { indent } from "../../terminal/table.ts";
import { Client } from "../client/client.ts";
import { note, printValue } from "../output/print.ts";
import type { CommonOptions } from "../program/options.ts";

const kinds = [...documentKinds.map(({ kind }) => kind), "Secret" as const];

function entryLines({ change, at, by, acts }: HistoryEntry): string[] {
  const lines = acts.flatMap(({ kind, name, action, diff }) => [
    `${kind.toLowerCase()} ${name}: ${action}`,
    ...indent(diff),
  ]);
  return [`change ${change}  ${at}  ${by}`, ...indent(lines)];
}

export async function run(
  options: CommonOptions & { limit: number },
  first?: string,
  second?: string,
): Promise<number> {
  const kind = second === undefined ? undefined : kinds.find((known) => known.toLowerCase() === first);
  if (second !== undefined && !kind)
    throw new ValidationError('use "history NAME" or "history KIND NAME", such as "history device gw-1"');
  const client = await Client.open(options);
  const entries: HistoryEntry[] = [];
  let page: string | undefined;
  do {
    const { items, next } = await client.call("query/history", { kind, name: second ?? first, page });
    entries.push(...items);
    page = next;
  } while (page !== undefined && entries.length < options.limit);
  const shown = entries.slice(0, options.limit);
  if (shown.length === 0) note(first ? `no change concerns ${second ?? first}` : "there has been no change yet");
  printValue(options.output, shown, () => shown.flatMap(entryLines));
  return exitCodes.done;
}
