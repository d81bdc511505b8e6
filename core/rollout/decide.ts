import type { DeviceFailure, Rollout } from "../catalog/rollout-state.ts";
import { compileConstraint } from "../constraint/compile.ts";
import { isConstraint, listWaves, type RolloutPolicy, resolveAmount } from "../documents/deployment/rollout-policy.ts";
import { compareText, own } from "../util/records.ts";
import { plural, summarizeNames } from "../util/text.ts";
import { findCommonProperties } from "./common-properties.ts";
import type { DeviceRolloutStatus, RolloutStage } from "./device-stage.ts";

export type Decision =
  /** `stalled` means that the rollout cannot go on until a device comes online, or is undrained or unblocked. */
  | { type: "wait"; stalled: boolean }
  /** `excused` are those of the devices whose failures will not count. */
  | { type: "admit"; wave: number; devices: string[]; excused: string[] }
  /** `unproven` means that devices were updated, and none of them was healthy. */
  | ({ type: "complete"; unproven: boolean; skipped?: string[] } & Failures)
  | ({ type: "fail" | "pause"; reason: string } & Failures);

export type Failures = { failed: DeviceFailure[]; common: string[] };

/** These limit the size of the catalog, which stores the failures. */
const maxFailuresKept = 1000;
const maxFailuresWithEvidence = 10;

export function listFailures(statuses: readonly DeviceRolloutStatus[]): Failures {
  const failing = statuses.filter(({ stage }) => stage === "failed").sort((a, b) => compareText(a.device, b.device));
  const failed = failing.slice(0, maxFailuresKept).map(({ device, failure = "", lastFailure }, i) => ({
    device,
    reason: failure,
    lastFailure: i < maxFailuresWithEvidence ? lastFailure : undefined,
  }));
  return { failed, common: findCommonProperties(statuses) };
}

/** Picks as many of the `wanted` devices as `maxUnavailable` allows for each site, rack or other group. */
function withinMaxUnavailable(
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

/**
 * A device that only loses workloads cannot vouch for those that get new ones. It counts as proof only if the change is a
 * removal on every device. `needsCanary` says that there is no proof yet, and that some device could still give it.
 */
function weighEvidence(statuses: readonly DeviceRolloutStatus[]): { isProven: boolean; needsCanary: boolean } {
  const runners = statuses.filter(({ stage, provesNothing }) => !provesNothing && stage !== "skipped");
  const isProven = (runners.length > 0 ? runners : statuses).some(({ stage }) => stage === "healthy");
  return { isProven, needsCanary: !isProven && runners.some(({ stage }) => stage !== "silent" && stage !== "failed") };
}

/** The devices that can prove something go first, and among those the failing ones, which have the least to lose. */
function byAdmissionOrder(a: DeviceRolloutStatus, b: DeviceRolloutStatus): number {
  return (
    Number(!b.provesNothing) - Number(!a.provesNothing) ||
    Number(!a.failure) - Number(!b.failure) ||
    compareText(a.device, b.device)
  );
}

/** Decides a rollout's next step. It is a pure function, so it is safe to run again after a crash. */
export function decide(
  { policy, wave: current, reached }: Pick<Rollout, "policy" | "wave" | "reached">,
  statuses: readonly DeviceRolloutStatus[],
): Decision {
  const at = (...stages: RolloutStage[]): DeviceRolloutStatus[] =>
    statuses.filter(({ stage }) => stages.includes(stage));
  const failedCount = at("failed").length;
  const allowed = resolveAmount(policy.maxFailed ?? 0, reached, Math.floor);
  if (failedCount > allowed) {
    const failures = listFailures(statuses);
    const [first] = failures.failed;
    const reason = `${plural(failedCount, "device")} failed, and maxFailed allows ${allowed}; ${first?.device}/${first?.reason}`;
    return { type: "fail", reason, ...failures };
  }

  const busy = at("deferred", "updating", "soaking", "unreachable");
  const skipped = at("skipped")
    .map(({ device }) => device)
    .sort();
  const { isProven, needsCanary } = weighEvidence(statuses);
  const hasHealthyDevice = !needsCanary && at("healthy").length > 0;
  const waiting = at("waiting")
    .filter(({ provesNothing }) => !(provesNothing && needsCanary))
    .sort(byAdmissionOrder);
  for (const [wave, size] of [...listWaves(policy).entries()].slice(current)) {
    const matches = isConstraint(size) ? compileConstraint(String(size)) : () => true;
    const wanted = waiting.filter(({ properties }) => matches(properties));
    const quota =
      isConstraint(size) || size === "100%"
        ? Number.POSITIVE_INFINITY
        : resolveAmount(size, statuses.length - skipped.length, Math.ceil);
    // Until one device is healthy, there is always room for another canary. That is also all the room that a later wave
    // has, which matters if the first wave is a constraint that matches no device.
    const canaryRoom = Number(!hasHealthyDevice && busy.length === 0);
    // Draining, stopped and excused devices do not fill a wave.
    const unfilled = hasHealthyDevice || wave === 0 ? quota - busy.length - at("healthy", "failed").length : 0;
    const room = Math.max(unfilled, canaryRoom);
    const devices = withinMaxUnavailable(wanted, room, [...busy, ...at("failed")], policy.maxUnavailable ?? {});
    if (devices.length > 0) {
      const chosen = new Set(devices);
      const excused = wanted.flatMap(({ device, isExcused }) => (isExcused && chosen.has(device) ? device : []));
      return { type: "admit", wave, devices, excused };
    }
    if (busy.length > 0) return { type: "wait", stalled: false };
    if (room > 0 && wanted.length > 0) {
      return {
        type: "pause",
        reason: `failed devices leave no room under maxUnavailable for ${wanted[0]?.device}`,
        ...listFailures(statuses),
      };
    }
    const hasUnknownDevices = at("away", "silent").some(({ properties }) => matches(properties));
    if (!hasHealthyDevice && hasUnknownDevices && at("waiting", "away").length > 0)
      return { type: "wait", stalled: true };
  }
  return {
    type: "complete",
    unproven: !isProven && statuses.length > 0,
    ...(skipped.length > 0 && { skipped }),
    ...listFailures(statuses),
  };
}

export function describeAdmission(
  policy: RolloutPolicy,
  { wave, devices }: Extract<Decision, { type: "admit" }>,
): string {
  return `wave ${wave + 1} of ${listWaves(policy).length}: ${summarizeNames(devices)}`;
}
