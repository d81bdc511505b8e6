import type { HistoryRequest } from "../../core/api/schemas.ts";
import { documentKinds } from "../../core/documents/kinds.ts";
import { foldHistory } from "../../core/explain/fold-history.ts";
import type { HistoryEntry } from "../../core/explain/history.ts";
import type { TokenEvent } from "../../core/explain/token-event.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { groupBy } from "../../core/util/records.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { Client } from "../client/client.ts";
import { historyLines } from "../output/history-output.ts";
import { note, printValue } from "../output/print.ts";
import type { CommonOptions } from "../program/options.ts";

type Options = CommonOptions & { limit: number; since?: number; tokens?: boolean };
type History = { entries: HistoryEntry[]; tokenEvents: TokenEvent[] };

const kinds = [...documentKinds.map(({ kind }) => kind), "Secret" as const];

/** The table folds the control plane's steps, so there they do not count toward the limit. */
function countListed({ entries, tokenEvents }: History, { output, tokens }: Options): number {
  if (tokens) return tokenEvents.length;
  return output === "table" ? entries.filter(({ automatic }) => !automatic).length : entries.length;
}

async function read(client: Client, subject: HistoryRequest, options: Options): Promise<History> {
  const earliest = options.since === undefined ? 0 : Date.now() - options.since;
  const isRecent = ({ at }: { at: string }): boolean => Date.parse(at) >= earliest;
  const history: History = { entries: [], tokenEvents: [] };
  let page: string | undefined;
  do {
    const { items, tokenEvents = [], next } = await client.call("query/history", { ...subject, page });
    history.entries.push(...items.filter(isRecent));
    history.tokenEvents.push(...tokenEvents.filter(isRecent));
    page = items.every(isRecent) ? next : undefined;
  } while (page !== undefined && countListed(history, options) < options.limit);
  return history;
}

/** Scripts expect each element to be a change, so a token's events are a field of the change that they followed. */
function withTokenEvents({ entries, tokenEvents }: History): (HistoryEntry & { tokenEvents?: TokenEvent[] })[] {
  const byChange = groupBy(tokenEvents, ({ afterChange }) => String(Math.max(afterChange, 1)));
  return entries.map((entry) => ({ ...entry, tokenEvents: byChange.get(String(entry.change)) }));
}

function tableLines({ entries, tokenEvents }: History, limit: number): string[] {
  const folded = foldHistory(entries);
  const oldestShown = folded[limit - 1]?.change ?? 0;
  return historyLines(
    folded.slice(0, limit),
    tokenEvents.filter(({ afterChange }) => afterChange >= oldestShown).slice(0, limit),
  );
}

export async function run(options: Options, first?: string, second?: string): Promise<number> {
  const { output, limit, since, tokens } = options;
  const kind = second === undefined ? undefined : kinds.find((known) => known.toLowerCase() === first);
  if (second !== undefined && !kind)
    throw new ValidationError('use "history NAME" or "history KIND NAME", such as "history device gw-1"');
  if (tokens && first) throw new ValidationError("--tokens takes no name");
  const name = second ?? first;
  const history = await read(await Client.open(options), { kind, name }, options);
  const period = since === undefined ? "" : " in that time";
  if (tokens) {
    const events = history.tokenEvents.slice(0, limit);
    if (events.length === 0) note(`the history has no token${period}`);
    printValue(output, events, () => historyLines([], events));
    return exitCodes.done;
  }
  if (history.entries.length === 0)
    note(name ? `no change concerns ${name}${period}` : `there has been no change${period || " yet"}`);
  printValue(output, withTokenEvents(history).slice(0, limit), () => tableLines(history, limit));
  return exitCodes.done;
}
