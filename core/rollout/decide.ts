import type { DeviceFailure, Rollout } from "../catalog/rollout-state.ts";
import { compileConstraint } from "../constraint/compile.ts";
import { isConstraint, listWaves, resolveAmount } from "../documents/deployment/rollout-policy.ts";
import { compareText, own } from "../util/records.ts";
import { plural } from "../util/text.ts";
import type { DeviceRolloutStatus } from "./device-stage.ts";

export type Decision =
  /** `stalled`: only a device that comes online can move it on. */
  | { type: "wait"; stalled: boolean }
  | { type: "admit"; wave: number; devices: string[] }
  | { type: "complete"; failed: DeviceFailure[] }
  | { type: "fail" | "pause"; reason: string; failed: DeviceFailure[] };

type Stage = DeviceRolloutStatus["stage"];

export function listFailures(statuses: readonly DeviceRolloutStatus[]): DeviceFailure[] {
  return statuses.flatMap(({ device, stage, trouble = "" }) => (stage === "failed" ? { device, reason: trouble } : []));
}

/** As many of `wanted` as leave each site, rack or the like within `maxUnavailable`. */
function withinLimits(
  wanted: readonly DeviceRolloutStatus[],
  most: number,
  down: readonly DeviceRolloutStatus[],
  limits: Record<string, number>,
): string[] {
  const counts = new Map<string, number>();
  const groupsOf = ({ properties }: DeviceRolloutStatus): [group: string, limit: number][] =>
    Object.entries(limits).flatMap(([key, limit]) =>
      own(properties, key) === undefined ? [] : [[`${key}=${properties[key]}`, limit]],
    );
  const count = (standing: DeviceRolloutStatus): void => {
    for (const [group] of groupsOf(standing)) counts.set(group, (counts.get(group) ?? 0) + 1);
  };
  down.forEach(count);
  const chosen: string[] = [];
  for (const standing of wanted) {
    if (chosen.length >= most || groupsOf(standing).some(([group, limit]) => (counts.get(group) ?? 0) >= limit))
      continue;
    count(standing);
    chosen.push(standing.device);
  }
  return chosen;
}

/** A rollout's next step. It depends on nothing but its arguments, so it can be taken again after any crash. */
export function decide(
  { policy, wave: reached, admitted }: Rollout,
  statuses: readonly DeviceRolloutStatus[],
): Decision {
  const at = (...stages: Stage[]): DeviceRolloutStatus[] => statuses.filter(({ stage }) => stages.includes(stage));
  const failed = listFailures(statuses);
  const allowed = resolveAmount(policy.maxFailed ?? 0, admitted.length, Math.floor);
  if (failed.length > allowed) {
    const reason = `${plural(failed.length, "device")} failed, and maxFailed allows ${allowed}; ${failed[0]?.device}/${failed[0]?.reason}`;
    return { type: "fail", reason, failed };
  }

  const busy = at("updating", "soaking");
  const isProven = at("healthy").length > 0;
  // Those that are broken already go first: they have the least to lose.
  const waiting = at("waiting").sort(
    (a, b) => Number(!a.trouble) - Number(!b.trouble) || compareText(a.device, b.device),
  );
  for (const [wave, size] of [...listWaves(policy).entries()].slice(reached)) {
    const matches = isConstraint(size) ? compileConstraint(String(size)) : () => true;
    const wanted = waiting.filter(({ properties }) => matches(properties));
    const quota =
      isConstraint(size) || size === "100%"
        ? Number.POSITIVE_INFINITY
        : resolveAmount(size, statuses.length, Math.ceil);
    // Only devices that can give evidence fill a wave, and one that has given none takes a further one.
    const room = Math.max(
      quota - at("updating", "soaking", "healthy", "failed").length,
      Number(!isProven && busy.length === 0),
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
    const unheard = at("away", "silent").some(({ properties }) => matches(properties));
    if (!isProven && unheard && at("waiting", "away").length > 0) return { type: "wait", stalled: true };
  }
  return { type: "complete", failed };
}
