import type { Change } from "../catalog/change.ts";
import { eventKey } from "../catalog/rollout-state.ts";

/**
 * Returns the digest of the revision that `drover rollback` goes to. That is the latest one, other than the current
 * one, whose rollout completed with a healthy device, and that was not rolled back. A revision without a rollout
 * counts as good when it is stored.
 */
export function lastGoodRevision(changes: Iterable<Change>, name: string): string | undefined {
  let good: string[] = [];
  let current: string | undefined;
  for (const change of changes) {
    const edit = change.deployments.find((candidate) => candidate.name === name);
    const { event, unproven } = change.rollouts?.find((candidate) => eventKey(candidate) === name) ?? {};
    if (edit) current = edit.after;
    if (edit && event === "rolled-back") {
      // A rollback also discards every revision that came after the one that it went back to.
      good = good.slice(0, good.lastIndexOf(current ?? "") + 1 || undefined).filter((digest) => digest !== edit.before);
    }
    const isCompleted = (event === "completed" && !unproven) || (edit !== undefined && event !== "started");
    if (isCompleted && current && good.at(-1) !== current) good.push(current);
  }
  return good.findLast((digest) => digest !== current);
}
