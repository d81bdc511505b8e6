import { findRevision } from "../catalog/catalog.ts";
import { editDevice } from "../catalog/device-edit.ts";
import { isActive, type RollbackTarget, type Rollout, type RolloutEvent } from "../catalog/rollout-state.ts";
import { type Deployment, replacedBy, secretsNamedBy } from "../documents/deployment/deployment.ts";
import { diff } from "../target/diff.ts";
import { computeTarget } from "../target/sections.ts";
import { ValidationError } from "../util/errors.ts";
import { omit, own, sortedUnique } from "../util/records.ts";
import type { PendingChange, Snapshot } from "./pending-change.ts";

export type RolloutOptions = { retry?: boolean; force?: boolean; applied: readonly string[] };

/** A secret name that contains a template could resolve to any secret. */
function mayUse(deployment: Deployment, secret: string): boolean {
  return secretsNamedBy(deployment).some((name) => name === secret || name.includes("${{"));
}

/** Returns the deployments whose workloads these Device documents change. An edit of a single device needs no waves. */
function changedByDeviceDocuments(snapshot: Snapshot, { devices }: PendingChange): string[] {
  const edits = devices.filter(({ type }) => type === "declare");
  if (edits.length < 2 || !snapshot.catalog.revisions.some(({ deployment }) => deployment.rollout)) return [];
  return edits.flatMap((edit) => {
    const before = { placements: snapshot.placements(edit.name), blocks: [] };
    const after = computeTarget(editDevice(snapshot.device(edit.name), edit), snapshot.catalog, before);
    return diff(before, after).map(({ deployment }) => deployment);
  });
}

/** Returns the deployments whose workloads the change may alter, each with what a rollback would restore. */
function affectedDeployments(
  snapshot: Snapshot,
  pending: PendingChange,
  { retry, applied }: RolloutOptions,
): Map<string, RollbackTarget> {
  const { rollouts, secrets, revisions } = snapshot.catalog;
  const affected = new Map<string, RollbackTarget>(
    changedByDeviceDocuments(snapshot, pending).map((name) => [name, {}]),
  );
  for (const name of retry ? applied : []) if (own(rollouts, name)?.state === "aborted") affected.set(name, {});
  for (const { name, before } of pending.deployments) affected.set(name, { revisionDigest: before ?? null });
  if (pending.secret?.type === "set") {
    const { name } = pending.secret;
    const entry = own(secrets, name);
    const users = revisions.filter(({ deployment }) => deployment.rollout && mayUse(deployment, name));
    for (const { deployment } of users) affected.set(deployment.name, { secret: entry && { name, entry } });
  }
  return affected;
}

/** Starts a rollout for each affected deployment that has a rollout policy. */
export function startRollouts(snapshot: Snapshot, pending: PendingChange, options: RolloutOptions): PendingChange {
  let { rollouts, rejected } = snapshot.catalog;
  const events: RolloutEvent[] = [];
  for (const { name, after = "" } of pending.deployments) {
    const revisionDigests = own(rejected, name) ?? [];
    if (!revisionDigests.includes(after)) continue;
    if (!options.retry)
      throw new ValidationError(`this revision of ${name} failed and was rolled back; to try it again, use --retry`);
    rejected = { ...rejected, [name]: revisionDigests.filter((revisionDigest) => revisionDigest !== after) };
  }

  for (const [name, undo] of affectedDeployments(snapshot, pending, options)) {
    const [before, after] = [
      findRevision(snapshot.catalog, name)?.deployment,
      findRevision(pending.catalog, name)?.deployment,
    ];
    const known = own(rollouts, name);
    const unfinished = isActive(known) ? known : undefined;
    const policy = (after ?? before)?.rollout;
    if (!policy) {
      if (known) rollouts = omit(rollouts, [name]);
      continue;
    }
    // A paused or aborted rollout starts again only if the deployment itself is applied.
    const isDirectApply = "revisionDigest" in undo || options.applied.includes(name);
    const state = unfinished && !isDirectApply ? unfinished.state : "running";
    const replaces = sortedUnique([...(unfinished?.replaces ?? []), ...replacedBy(before), ...replacedBy(after)]);
    const rollbackTarget = { ...undo, ...unfinished?.rollbackTarget };
    const fresh = { wave: 0, admitted: [], reached: 0, failed: [], excused: [] };
    const rollout: Rollout = {
      ...fresh,
      id: snapshot.head + 1,
      policy,
      state,
      replaces,
      rollbackTarget,
      force: options.force,
    };
    rollouts = { ...rollouts, [name]: rollout };
    events.push({ name, event: "started" });
  }
  if (rollouts === snapshot.catalog.rollouts) return { ...pending, catalog: { ...pending.catalog, rejected } };
  // The scope is the whole fleet, because an earlier rollout may have pinned devices that neither revision names.
  return { ...pending, catalog: { ...pending.catalog, rollouts, rejected }, rollouts: events, scope: "all" };
}
