import type { DeviceFailure, Rollout, RolloutState } from "../catalog/rollout-state.ts";
import { listWaves } from "../documents/deployment/rollout-policy.ts";
import { parseDuration } from "../validation/units.ts";
import { decide, listFailures } from "./decide.ts";
import type { DeviceRolloutStatus } from "./device-stage.ts";

export type RolloutView = {
  deployment: string;
  /** The change that started it. */
  change: number;
  state: RolloutState;
  reason: string;
  wave: number;
  waves: number;
  soakMs: number;
  admitted: number;
  /** How many devices are at each stage, while it holds any. */
  devices: Partial<Record<DeviceRolloutStatus["stage"], number>>;
  failed: DeviceFailure[];
  /** Only a device that comes online can move it on. */
  stalled: boolean;
};

/** `superseded` is one that a later change has overtaken. */
export type FollowedRollout = Omit<RolloutView, "state"> & { state: RolloutView["state"] | "superseded" };

export function rolloutView(
  deployment: string,
  rollout: Rollout,
  statuses: readonly DeviceRolloutStatus[],
): RolloutView {
  const { id: change, state, policy, reached: admitted } = rollout;
  const devices: RolloutView["devices"] = {};
  for (const { stage } of statuses) devices[stage] = (devices[stage] ?? 0) + 1;
  const decision = state === "running" ? decide(rollout, statuses) : undefined;
  const stalled = decision?.type === "wait" && decision.stalled;
  return {
    deployment,
    change,
    state,
    reason: stalled ? "no device that could show it to be healthy is online" : (rollout.reason ?? ""),
    wave: rollout.wave + 1,
    waves: listWaves(policy).length,
    soakMs: parseDuration(policy.soak ?? "1s"),
    admitted,
    devices,
    failed: (statuses.length > 0 ? listFailures(statuses) : rollout.failed).slice(0, 100),
    stalled,
  };
}
