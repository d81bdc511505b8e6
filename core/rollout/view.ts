import * as z from "zod";
import { DeviceFailure, type Rollout, RolloutState } from "../catalog/rollout-state.ts";
import { listWaves } from "../documents/deployment/rollout-policy.ts";
import { parseDuration } from "../validation/units.ts";
import { decide, listFailures } from "./decide.ts";
import { type DeviceRolloutStatus, RolloutStage } from "./device-stage.ts";

export const RolloutView = z.object({
  deployment: z.string(),
  change: z.number().describe("The change that started the rollout."),
  state: RolloutState,
  reason: z.string(),
  wave: z.number(),
  waves: z.number(),
  soakMs: z.number(),
  admitted: z.number(),
  devices: z
    .object(
      Object.fromEntries(RolloutStage.options.map((stage) => [stage, z.number()])) as Record<RolloutStage, z.ZodNumber>,
    )
    .partial()
    .describe("The number of devices at each stage, until the rollout is completed or rolled back."),
  failed: z.array(DeviceFailure),
  stalled: z.boolean().describe("The rollout cannot go on until a device comes online."),
});
export type RolloutView = z.infer<typeof RolloutView>;

/** A rollout is `superseded` once a later change has started another one for the same deployment. */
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
    reason: stalled ? "no device that could serve as a canary is online" : (rollout.reason ?? ""),
    wave: rollout.wave + 1,
    waves: listWaves(policy).length,
    soakMs: parseDuration(policy.soak ?? "1s"),
    admitted,
    devices,
    failed: (statuses.length > 0 ? listFailures(statuses) : rollout.failed).slice(0, 100),
    stalled,
  };
}
