import type { Change } from "../catalog/change.ts";

/**
 * The revision that `rollback` goes to: the last whose rollout completed and that was not rolled back, other than the
 * present one. One without a rollout completes as it is stored.
 */
export function lastGoodRevision(changes: Iterable<Change>, name: string): string | undefined {
  const good: string[] = [];
  let snapshot: string | undefined;
  const accept = (): void => {
    if (snapshot && good.at(-1) !== snapshot) good.push(snapshot);
  };
  for (const change of changes) {
    const edit = change.deployments.find((candidate) => candidate.name === name);
    const event = change.rollouts?.find((candidate) => candidate.name === name)?.event;
    if (edit) snapshot = edit.after;
    if (edit && event === "rolled-back") {
      // All that came after the revision it went back to is rolled back with it.
      const kept = good.slice(0, good.lastIndexOf(snapshot ?? "") + 1 || undefined);
      good.splice(0, good.length, ...kept.filter((revisionDigest) => revisionDigest !== edit.before));
    }
    if (event === "completed" || (edit && event !== "started")) accept();
  }
  return good.findLast((revisionDigest) => revisionDigest !== snapshot);
}
