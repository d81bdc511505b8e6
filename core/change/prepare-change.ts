import type { Device } from "../catalog/device.ts";
import type { DeviceEdit } from "../catalog/device-edit.ts";
import type { DrainSpec } from "../protocol/spec.ts";
import type { Placement } from "../target/target.ts";
import { ValidationError } from "../util/errors.ts";
import { sortedUnique } from "../util/records.ts";
import { didYouMean, notFoundHint } from "../util/text.ts";
import { type ChangeRequest, devicesNamedBy } from "./change-request.ts";
import { computeScope, type PendingChange, prepareEdits, type Snapshot, withRules } from "./pending-change.ts";
import { prepareApply } from "./prepare-apply.ts";
import { prepareRollback, prepareRolloutAction, type Rollback } from "./prepare-rollout.ts";
import { prepareDeleteSecret, prepareSetSecret, type Sealed } from "./prepare-secret.ts";
import { stage } from "./start-rollouts.ts";

type Of<Type extends ChangeRequest["type"]> = Extract<ChangeRequest, { type: Type }>;

export function requireDevice(device: Device): Device {
  if (device.phase === "deleted")
    throw new ValidationError(`there is no device "${device.name}"${notFoundHint("get devices")}`);
  return device;
}

export function noSuchWorkloadError(device: string, workload: string, known: readonly string[]): ValidationError {
  const hint = didYouMean(workload, known) || `; "drover why ${device} ${workload}" says why`;
  return new ValidationError(`${device} has no workload "${workload}"${hint}`);
}

function requirePlacement(device: string, placements: readonly Placement[], workload: string): Placement {
  const placement = placements.find(({ name }) => name === workload);
  if (placement) return placement;
  throw noSuchWorkloadError(
    device,
    workload,
    placements.map(({ name }) => name),
  );
}

function forceOf(afterMs: number | undefined, { now }: Snapshot): DrainSpec["force"] {
  return afterMs === undefined ? undefined : { id: now, afterMs };
}

function prepareDelete(snapshot: Snapshot, proposal: Of<"delete">): PendingChange {
  const known = snapshot.catalog.revisions.map(({ deployment }) => deployment.name);
  const missing = proposal.deployments.find((name) => !known.includes(name));
  if (missing !== undefined && !proposal.ignoreMissing) {
    throw new ValidationError(`there is no deployment "${missing}"${notFoundHint("get deployments", missing, known)}`);
  }
  const edits = sortedUnique(proposal.devices).map((name): DeviceEdit => {
    const { enrollment } = proposal.ignoreMissing ? snapshot.device(name) : requireDevice(snapshot.device(name));
    if (!enrollment || proposal.force) return { name, type: "forget" };
    return { name, type: "retire", force: forceOf(proposal.forceAfterMs, snapshot) };
  });
  const { rules = [] } = proposal;
  const unknown = rules.find((name) => !Object.hasOwn(snapshot.catalog.rules, name));
  if (unknown !== undefined && !proposal.ignoreMissing)
    throw new ValidationError(`there is no drain rule "${unknown}"${notFoundHint("get drainrules")}`);
  const deleted = (names: string[]): Map<string, undefined> => new Map(names.map((name) => [name, undefined]));
  return withRules(prepareEdits(snapshot, edits, deleted(proposal.deployments)), deleted(rules));
}

function editsOf(snapshot: Snapshot, proposal: Extract<ChangeRequest, { device: string }>): DeviceEdit[] {
  const { name } = requireDevice(snapshot.device(proposal.device));
  switch (proposal.type) {
    case "set":
      return [{ type: "set", name, properties: proposal.properties }];
    case "unset":
      return [{ type: "unset", name, keys: proposal.keys }];
    case "drain":
      return [{ type: "drain", name, force: forceOf(proposal.forceAfterMs, snapshot) }];
    case "undrain":
      return [{ type: "undrain", name }];
    case "command": {
      const { workload, command } = proposal;
      const { override } = requirePlacement(name, snapshot.placements(name), workload);
      if (command === "pull" && snapshot.device(name).drain)
        throw new ValidationError(`${name} is draining, and takes no new image`);
      return command === "stop" && override?.stopped ? [] : [{ type: "command", name, workload, command }];
    }
  }
}

/** With `force` there is always something to store: an unchanged file may be held off by a lock. */
function forced(pending: PendingChange, proposal: ChangeRequest): PendingChange {
  const applied = proposal.type === "apply" ? proposal.documents.filter((one) => one.kind === "Deployment") : [];
  const devices = proposal.type === "delete" ? [] : devicesNamedBy(proposal);
  if (applied.length + devices.length + pending.deployments.length === 0 && !pending.secret) return pending;
  const revisions = applied.map((deployment) => ({ deployment }));
  const scope = pending.scope === "all" ? "all" : computeScope(revisions, [...pending.scope, ...devices]);
  return { ...pending, scope, force: { deployments: applied.map(({ name }) => name), devices } };
}

/** A plan is not given the value, so that it cannot be used to guess one. It takes any value for a new one. */
const planned: Sealed = { version: "planned", by: "" };

/** What a draft needs that has to be read or stored first. */
export type Prepared = { sealed?: Sealed; rollback?: Rollback };

function draftOf(snapshot: Snapshot, proposal: ChangeRequest, { sealed = planned, rollback }: Prepared): PendingChange {
  const staging = { force: "force" in proposal ? proposal.force : undefined, applied: [] };
  switch (proposal.type) {
    case "apply": {
      const applied = proposal.documents.flatMap(({ kind, name }) => (kind === "Deployment" ? name : []));
      return stage(snapshot, prepareApply(snapshot, proposal), { ...staging, applied, retry: proposal.retry });
    }
    case "delete":
      return stage(snapshot, prepareDelete(snapshot, proposal), staging);
    case "set-secret":
      return stage(snapshot, prepareSetSecret(snapshot, proposal.name, proposal.registry, sealed), staging);
    case "delete-secret":
      return prepareDeleteSecret(snapshot, proposal.name);
    case "rollout":
      return prepareRolloutAction(snapshot, proposal.deployment, proposal.action);
    case "rollback":
      return prepareRollback(snapshot, proposal.deployment, rollback ?? { to: undefined });
    default:
      return prepareEdits(snapshot, editsOf(snapshot, proposal));
  }
}

export function prepareChange(snapshot: Snapshot, proposal: ChangeRequest, prepared: Prepared = {}): PendingChange {
  const pending = draftOf(snapshot, proposal, prepared);
  return "force" in proposal && proposal.force ? forced(pending, proposal) : pending;
}
