import * as z from "zod";
import type { RolloutPolicy } from "../documents/deployment/rollout-policy.ts";
import { SecretEntry } from "../documents/workload/secrets.ts";
import { NotFoundError } from "../util/errors.ts";
import { isRecord, memoize } from "../util/records.ts";

const Names = z.array(z.string());

export const RolloutState = z.enum(["running", "paused", "aborted", "completed", "rolled-back"]);
export type RolloutState = z.infer<typeof RolloutState>;

export const DeviceFailure = z.object({ device: z.string(), reason: z.string() });
export type DeviceFailure = z.infer<typeof DeviceFailure>;

/** What a rollback restores. `revisionDigest` is null if the deployment did not exist, and absent if it was not edited. */
const RollbackTarget = z.object({
  revisionDigest: z.string().nullish(),
  secret: z.object({ name: z.string(), entry: SecretEntry }).optional(),
});
export type RollbackTarget = z.infer<typeof RollbackTarget>;

/** A deployment's latest rollout. It is part of the catalog, so each of its steps is committed as an atomic change. */
export const Rollout = z.object({
  /** The number of the change that started it. */
  id: z.int(),
  policy: z.custom<RolloutPolicy>(isRecord),
  state: RolloutState,
  reason: z.string().optional(),
  /** The index of the current wave, from 0. */
  wave: z.int(),
  /** The devices that may update. The list is cleared when the rollout ends, and `reached` keeps its length. */
  admitted: Names,
  reached: z.int(),
  /** The devices that had failed when it paused or ended. Resuming moves them to `excused`. */
  failed: z.array(DeviceFailure),
  excused: Names,
  /** The deployments that the old or the new revision `replaces`. Their workloads change in the same waves. */
  replaces: Names,
  rollbackTarget: RollbackTarget,
  force: z.boolean().optional(),
});
export type Rollout = z.infer<typeof Rollout>;

export const RolloutEvent = z.object({
  name: z.string(),
  event: z.enum([...RolloutState.options, "started", "admitted"]),
  detail: z.string().optional(),
});
export type RolloutEvent = z.infer<typeof RolloutEvent>;

/** While a rollout is running, paused or aborted, the devices that it has not admitted keep what they run. */
export function isActive(rollout: Rollout | undefined): rollout is Rollout {
  return rollout !== undefined && rollout.state !== "completed" && rollout.state !== "rolled-back";
}

/** True if the rollout is that of a secret's rotation, and the deployment itself was not edited. */
export function rotatesSecretOnly({ rollbackTarget }: Rollout): boolean {
  return rollbackTarget.secret !== undefined && rollbackTarget.revisionDigest === undefined;
}

export function noRolloutError(deployment: string): NotFoundError {
  return new NotFoundError(`${deployment} has had no rollout; only a deployment with a rollout field has one`);
}

export function endRollout(rollout: Rollout, state: "completed" | "rolled-back", reason?: string): Rollout {
  return { ...rollout, state, reason, admitted: [], excused: [], rollbackTarget: {} };
}

const admittedDevices = memoize((rollout: Rollout) => new Set(rollout.admitted));

export function hasAdmitted(rollout: Rollout, device: string): boolean {
  return admittedDevices(rollout).has(device);
}
