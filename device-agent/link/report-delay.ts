import { sameValue } from "../../core/digest.ts";
import { failuresInARow, isPassing, type WorkloadReport } from "../../core/protocol/messages.ts";

/** `prompt` is just long enough for changes that come together to share a report. */
export const reportDelays = { prompt: 20, passing: 1000, repeated: 30_000 } as const;

function keepsFailing(row: WorkloadReport | undefined): boolean {
  return row?.state === "retrying" && (row.failures ?? 0) >= failuresInARow;
}

/** How long the news in `rows` can wait, or nothing if there is none. `owed` is an unacknowledged target. */
export function reportDelay(
  sent: readonly WorkloadReport[],
  rows: readonly WorkloadReport[],
  owed: boolean,
): number | undefined {
  const before = new Map(sent.map((row) => [row.name, row]));
  const delays: number[] = [];
  for (const row of rows) {
    const old = before.get(row.name);
    before.delete(row.name);
    if (sameValue(old, row)) continue;
    if (keepsFailing(old) && keepsFailing(row) && old?.hash === row.hash) delays.push(reportDelays.repeated);
    else delays.push(isPassing(row.state) ? reportDelays.passing : reportDelays.prompt);
  }
  if (before.size > 0) delays.push(reportDelays.prompt);
  if (owed) delays.push(rows.some(({ state }) => isPassing(state)) ? reportDelays.passing : reportDelays.prompt);
  return delays.length > 0 ? Math.min(...delays) : undefined;
}
