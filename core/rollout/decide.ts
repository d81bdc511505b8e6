import type { DeviceFailure, Rollout } from "../catalog/rollout-state.ts";
import { compileConstraint } from "../constraint/compile.ts";
import { isConstraint, listWaves, resolveAmount } from "../documents/deployment/rollout-policy.ts";
import { compareText, own } from "../util/records.ts";
import { plural } from "../util/text.ts";
import type { DeviceRolloutStatus, RolloutStage } from "./device-stage.ts";

export type Decision =
  /** `stalled` means that the rollout cannot go on until a device comes online. */
  | { type: "wait"; stalled: boolean }
  | { type: "admit"; wave: number; devices: string[] }
  | { type: "complete"; failed: DeviceFailure[] }
  | { type: "fail" | "pause"; reason: string; failed: DeviceFailure[] };

export function listFailures(statuses: readonly DeviceRolloutStatus[]): DeviceFailure[] {
  return statuses.flatMap(({ device, stage, failure = "" }) => (stage === "failed" ? { device, reason: failure } : []));
}

/** Picks as many of the `wanted` devices as `maxUnavailable` allows for each site, rack or other group. */
function withinLimits(
  wanted: readonly DeviceRolloutStatus[],
  maxCount: number,
  down: readonly DeviceRolloutStatus[],
  limits: Record<string, number>,
): string[] {
  const counts = new Map<string, number>();
  const limitedGroups = ({ properties }: DeviceRolloutStatus): [group: string, limit: number][] =>
    Object.entries(limits).flatMap(([key, limit]) =>
      own(properties, key) === undefined ? [] : [[`${key}=${properties[key]}`, limit]],
    );
  const count = (status: DeviceRolloutStatus): void => {
    for (const [group] of limitedGroups(status)) counts.set(group, (counts.get(group) ?? 0) + 1);
  };
  down.forEach(count);
  const chosen: string[] = [];
  for (const status of wanted) {
    if (chosen.length >= maxCount || limitedGroups(status).some(([group, limit]) => (counts.get(group) ?? 0) >= limit))
      continue;
    count(status);
    chosen.push(status.device);
  }
  return chosen;
}

/** Decides a rollout's next step. It is a pure function, so it is safe to run again after a crash. */
export function decide(
  { policy, wave: reached, admitted }: Rollout,
  statuses: readonly DeviceRolloutStatus[],
): Decision {
  const at = (...stages: RolloutStage[]): DeviceRolloutStatus[] =>
    statuses.filter(({ stage }) => stages.includes(stage));
  const failed = listFailures(statuses);
  const allowed = resolveAmount(policy.maxFailed ?? 0, admitted.length, Math.floor);
  if (failed.length > allowed) {
    const reason = `${plural(failed.length, "device")} failed, and maxFailed allows ${allowed}; ${failed[0]?.device}/${failed[0]?.reason}`;
    return { type: "fail", reason, failed };
  }

  const busy = at("updating", "soaking");
  const hasHealthyDevice = at("healthy").length > 0;
  // Devices that are failing already go first, because they have the least to lose.
  const waiting = at("waiting").sort(
    (a, b) => Number(!a.failure) - Number(!b.failure) || compareText(a.device, b.device),
  );
  for (const [wave, size] of [...listWaves(policy).entries()].slice(reached)) {
    const matches = isConstraint(size) ? compileConstraint(String(size)) : () => true;
    const wanted = waiting.filter(({ properties }) => matches(properties));
    const quota =
      isConstraint(size) || size === "100%"
        ? Number.POSITIVE_INFINITY
        : resolveAmount(size, statuses.length, Math.ceil);
    // Offline, draining and stopped devices do not fill a wave. Until one device is healthy, there is always room for
    // another canary.
    const room = Math.max(
      quota - at("updating", "soaking", "healthy", "failed").length,
      Number(!hasHealthyDevice && busy.length === 0),
    );
    const devices = withinLimits(wanted, room, [...busy, ...at("failed")], policy.maxUnavailable ?? {});
    if (devices.length > 0) return { type: "admit", wave, devices };
    if (busy.length > 0) return { type: "wait", stalled: false };
    if (room > 0 && wanted.length > 0) {
      return {
        type: "pause",
        reason: `failed devices leave no room under maxUnavailable for ${wanted[0]?.device}`,
        failed,
      };
    }
    const hasUnknownDevices = at("away", "silent").some(({ properties }) => matches(properties));
    if (!hasHealthyDevice && hasUnknownDevices && at("waiting", "away").length > 0)
      return { type: "wait", stalled: true };
  }
  return { type: "complete", failed };
}
