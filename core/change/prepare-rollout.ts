import type { DeploymentRevision } from "../catalog/catalog.ts";
import {
  type DeviceFailure,
  endRollout,
  isActive,
  noRolloutError,
  type Rollout,
  type RolloutEvent,
  rotatesSecretOnly,
} from "../catalog/rollout-state.ts";
import { listWaves } from "../documents/deployment/rollout-policy.ts";
import type { Decision } from "../rollout/decide.ts";
import { ValidationError } from "../util/errors.ts";
import { mapValues, own } from "../util/records.ts";
import { summarizeNames } from "../util/text.ts";
import { type PendingChange, prepareEdits, type Snapshot } from "./pending-change.ts";

const maxFailuresKept = 1000;
const maxRejectedKept = 5;

function withRollout(
  { catalog }: Snapshot,
  rollout: Rollout,
  event: RolloutEvent,
  scope: PendingChange["scope"],
): PendingChange {
  const rollouts = { ...catalog.rollouts, [event.name]: rollout };
  const force = rollout.force ? { deployments: [], devices: [] } : undefined;
  return {
    catalog: { ...catalog, rollouts },
    deployments: [],
    devices: [],
    rollouts: [event],
    origin: rollout.id,
    scope,
    force,
  };
}

export function prepareRolloutAction(
  snapshot: Snapshot,
  name: string,
  action: "pause" | "resume" | "abort",
): PendingChange {
  const rollout = own(snapshot.catalog.rollouts, name);
  if (!rollout) throw noRolloutError(name);
  const state = ({ pause: "paused", resume: "running", abort: "aborted" } as const)[action];
  if (rollout.state === state) return prepareEdits(snapshot, []);
  if (rollout.state !== "running" && rollout.state !== "paused") {
    throw new ValidationError(`the rollout of ${name} is ${rollout.state}, so there is nothing to ${action}`);
  }
  const excused =
    action === "resume" ? [...rollout.excused, ...rollout.failed.map(({ device }) => device)] : rollout.excused;
  const next = { ...rollout, state, excused, ...(action === "resume" && { reason: undefined, failed: [] }) };
  return withRollout(snapshot, next, { name, event: state }, []);
}

/**
 * `to` is the revision to restore. It is null to delete the deployment, and undefined to leave the deployment as it is.
 */
export type Rollback = {
  to: DeploymentRevision | null | undefined;
  automatic?: { reason: string; failed: DeviceFailure[] };
};

/**
 * Rolls back on all devices at once. If a secret's rotation was being rolled out, the earlier value is restored too.
 */
export function prepareRollback(snapshot: Snapshot, name: string, { to, automatic }: Rollback): PendingChange {
  const known = own(snapshot.catalog.rollouts, name);
  const secret = isActive(known) ? known.rollbackTarget.secret : undefined;
  const pending = prepareEdits(snapshot, [], to === undefined ? undefined : new Map([[name, to ?? undefined]]));
  const events: RolloutEvent[] = [{ name, event: "rolled-back", detail: automatic?.reason }];
  const rollouts = mapValues(snapshot.catalog.rollouts, (rollout, other) => {
    const rotatesSameSecret =
      secret && isActive(rollout) && rollout.rollbackTarget.secret?.name === secret.name && rotatesSecretOnly(rollout);
    if (other !== name && !rotatesSameSecret) return rollout;
    if (other !== name) events.push({ name: other, event: "rolled-back" });
    return {
      ...endRollout(rollout, "rolled-back", automatic?.reason),
      failed: automatic?.failed.slice(0, maxFailuresKept) ?? [],
    };
  });

  let { secrets, rejected } = pending.catalog;
  if (secret) secrets = { ...secrets, [secret.name]: secret.entry };
  const bad = automatic && pending.deployments[0]?.before;
  if (bad) rejected = { ...rejected, [name]: [...(own(rejected, name) ?? []), bad].slice(-maxRejectedKept) };
  const catalog = { ...pending.catalog, rollouts, secrets, rejected };
  return { ...pending, catalog, rollouts: events, secret: secret && { name: secret.name, type: "set" }, scope: "all" };
}

/** Turns a decision into a change. `rollbackTarget` is the revision that a failure would roll back to. */
export function prepareRolloutStep(
  snapshot: Snapshot,
  name: string,
  rollout: Rollout,
  decision: Decision,
  rollbackTarget: Rollback["to"],
): PendingChange {
  switch (decision.type) {
    case "wait":
      return prepareEdits(snapshot, []);
    case "admit": {
      const { wave, devices } = decision;
      const admitted = [...rollout.admitted, ...devices];
      const detail = `wave ${wave + 1} of ${listWaves(rollout.policy).length}: ${summarizeNames(devices)}`;
      return withRollout(
        snapshot,
        { ...rollout, wave, admitted, reached: admitted.length },
        { name, event: "admitted", detail },
        devices,
      );
    }
    case "complete": {
      const next = { ...endRollout(rollout, "completed"), failed: decision.failed.slice(0, maxFailuresKept) };
      return withRollout(snapshot, next, { name, event: "completed" }, "all");
    }
    default: {
      const { reason, failed } = decision;
      const canGoBack = rollbackTarget !== undefined || rollout.rollbackTarget.secret !== undefined;
      if (decision.type === "fail" && rollout.policy.onFailure === "rollback" && canGoBack) {
        return prepareRollback(snapshot, name, { to: rollbackTarget, automatic: { reason, failed } });
      }
      return withRollout(
        snapshot,
        { ...rollout, state: "paused", reason, failed },
        { name, event: "paused", detail: reason },
        [],
      );
    }
  }
}
