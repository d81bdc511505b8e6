import { failureThreshold } from "../../core/protocol/condition.ts";
import type { WorkloadReport } from "../../core/protocol/status.ts";
import { isTransitional } from "../../core/protocol/status.ts";
import { sameValue } from "../../core/util/digest.ts";

/** `shared` is just long enough for workloads that are moving together to share a report. */
const reportDelays = { alone: 0, shared: 20, passing: 1000, repeated: 30_000 } as const;

function keepsFailing(row: WorkloadReport | undefined): boolean {
  return row?.state === "retrying" && (row.failures ?? 0) >= failureThreshold;
}

/** How long the news in `rows` can wait, or nothing if there is none. `owed` is an unacknowledged target. */
export function reportDelay(
  sent: readonly WorkloadReport[],
  rows: readonly WorkloadReport[],
  owed: boolean,
): number | undefined {
  const before = new Map(sent.map((row) => [row.name, row]));
  const delays: number[] = [];
  const isMoving = rows.some(({ state }) => isTransitional(state));
  const prompt = isMoving ? reportDelays.shared : reportDelays.alone;
  for (const row of rows) {
    const old = before.get(row.name);
    before.delete(row.name);
    if (sameValue(old, row)) continue;
    // Until a wait hears that a run has ended, it counts the time as run.
    const endedUnasked = old?.state === "running" && !owed;
    if (keepsFailing(old) && keepsFailing(row) && old?.hash === row.hash) delays.push(reportDelays.repeated);
    else delays.push(isTransitional(row.state) && !endedUnasked ? reportDelays.passing : prompt);
  }
  if (before.size > 0) delays.push(prompt);
  if (owed) delays.push(isMoving ? reportDelays.passing : prompt);
  return delays.length > 0 ? Math.min(...delays) : undefined;
}
