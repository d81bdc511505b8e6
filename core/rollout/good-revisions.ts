import type { Change } from "../change/change.ts";

/**
 * The revision that `rollback` goes to: the last whose rollout completed and that was not rolled back, other than the
 * present one. One without a rollout completes as it is stored.
 */
export function lastGoodRevision(changes: Iterable<Change>, name: string): string | undefined {
  const good: string[] = [];
  let present: string | undefined;
  const accept = (): void => {
    if (present && good.at(-1) !== present) good.push(present);
  };
  for (const change of changes) {
    const edit = change.deployments.find((candidate) => candidate.name === name);
    const event = change.rollouts?.find((candidate) => candidate.name === name)?.event;
    if (edit) present = edit.after;
    if (edit && event === "rolled-back") {
      // All that came after the revision it went back to is rolled back with it.
      const kept = good.slice(0, good.lastIndexOf(present ?? "") + 1 || undefined);
      good.splice(0, good.length, ...kept.filter((source) => source !== edit.before));
    }
    if (event === "completed" || (edit && event !== "started")) accept();
  }
  return good.findLast((source) => source !== present);
}
