import type { Catalog } from "../catalog/catalog.ts";
import { editDevice } from "../catalog/device-edit.ts";
import { isActive, type RollbackTarget, type Rollout, type RolloutEvent } from "../catalog/rollout-state.ts";
import type { Deployment } from "../documents/deployment/deployment.ts";
import { replacedBy, secretsNamedBy } from "../documents/deployment/deployment.ts";
import { diff } from "../target/diff.ts";
import { computeTarget } from "../target/sections.ts";
import { ValidationError } from "../util/errors.ts";
import { omit, own, sortedUnique } from "../util/records.ts";
import type { PendingChange, Snapshot } from "./pending-change.ts";

export type Staging = { retry?: boolean; force?: boolean; applied: readonly string[] };

export function deploymentIn({ revisions }: Catalog, name: string): Deployment | undefined {
  return revisions.find(({ deployment }) => deployment.name === name)?.deployment;
}

/** A name with a template may turn out to be any. */
function mayUse(deployment: Deployment, secret: string): boolean {
  return secretsNamedBy(deployment).some((name) => name === secret || name.includes("${{"));
}

/** One device is a wave by itself, so only an edit of several is staged. */
function movedByDevices(snapshot: Snapshot, { devices }: PendingChange): string[] {
  const edits = devices.filter(({ type }) => type === "declare");
  if (edits.length < 2 || !snapshot.catalog.revisions.some(({ deployment }) => deployment.rollout)) return [];
  return edits.flatMap((edit) => {
    const before = { placements: snapshot.placements(edit.name), blocks: [] };
    const after = computeTarget(editDevice(snapshot.device(edit.name), edit), snapshot.catalog, before);
    return diff(before, after).map(({ deployment }) => deployment);
  });
}

/** The deployments that the draft may move, each with what would undo that. */
function causesOf(
  snapshot: Snapshot,
  pending: PendingChange,
  { retry, applied }: Staging,
): Map<string, RollbackTarget> {
  const { rollouts, secrets, revisions } = snapshot.catalog;
  const causes = new Map<string, RollbackTarget>(movedByDevices(snapshot, pending).map((name) => [name, {}]));
  for (const name of retry ? applied : []) if (own(rollouts, name)?.state === "aborted") causes.set(name, {});
  for (const { name, before } of pending.deployments) causes.set(name, { revisionDigest: before ?? null });
  if (pending.secret?.type === "set") {
    const { name } = pending.secret;
    const entry = own(secrets, name);
    const users = revisions.filter(({ deployment }) => deployment.rollout && mayUse(deployment, name));
    for (const { deployment } of users) causes.set(deployment.name, { secret: entry && { name, entry } });
  }
  return causes;
}

/** Starts a rollout for each deployment that has a policy and that the draft may move. */
export function stage(snapshot: Snapshot, pending: PendingChange, staging: Staging): PendingChange {
  let { rollouts, rejected } = snapshot.catalog;
  const events: RolloutEvent[] = [];
  for (const { name, after = "" } of pending.deployments) {
    const revisionDigests = own(rejected, name) ?? [];
    if (!revisionDigests.includes(after)) continue;
    if (!staging.retry)
      throw new ValidationError(`this revision of ${name} failed and was rolled back; to try it again, use --retry`);
    rejected = { ...rejected, [name]: revisionDigests.filter((revisionDigest) => revisionDigest !== after) };
  }

  for (const [name, cause] of causesOf(snapshot, pending, staging)) {
    const [before, after] = [deploymentIn(snapshot.catalog, name), deploymentIn(pending.catalog, name)];
    const known = own(rollouts, name);
    const overtaken = isActive(known) ? known : undefined;
    const policy = (after ?? before)?.rollout;
    if (!policy) {
      if (known) rollouts = omit(rollouts, [name]);
      continue;
    }
    // Only an apply of the deployment itself gets past a person's pause or abort.
    const isOwn = "revisionDigest" in cause || staging.applied.includes(name);
    const state = overtaken && !isOwn ? overtaken.state : "running";
    const replaces = sortedUnique([...(overtaken?.replaces ?? []), ...replacedBy(before), ...replacedBy(after)]);
    const rollbackTarget = { ...cause, ...overtaken?.rollbackTarget };
    const fresh = { wave: 0, admitted: [], reached: 0, failed: [], excused: [] };
    const rollout: Rollout = {
      ...fresh,
      id: snapshot.head + 1,
      policy,
      state,
      replaces,
      rollbackTarget,
      force: staging.force,
    };
    rollouts = { ...rollouts, [name]: rollout };
    events.push({ name, event: "started" });
  }
  if (rollouts === snapshot.catalog.rollouts) return { ...pending, catalog: { ...pending.catalog, rejected } };
  // Devices that an earlier rollout held may be named by neither revision.
  return { ...pending, catalog: { ...pending.catalog, rollouts, rejected }, rollouts: events, scope: "all" };
}
