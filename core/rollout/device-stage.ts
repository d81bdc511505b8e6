import type { Catalog } from "../catalog/catalog.ts";
import { allProperties } from "../catalog/device.ts";
import { hasAdmitted, type Rollout } from "../catalog/rollout-state.ts";
import type { Properties } from "../constraint/values.ts";
import { failureThreshold } from "../protocol/condition.ts";
import { unhealthyExit } from "../protocol/messages.ts";
import type { DeviceRecord } from "../status/device-record.ts";
import { currentStatus, isOnline } from "../status/device-record.ts";
import { standing as acknowledgement, type WorkloadStatus } from "../status/device-status.ts";
import { diff } from "../target/diff.ts";
import { computeTarget } from "../target/sections.ts";
import { omit } from "../util/records.ts";
import { parseDuration } from "../validation/units.ts";

/**
 * Where one device stands in a rollout.
 * - `waiting`, `away`: not admitted yet, and online or not.
 * - `updating`, `soaking`, `healthy`, `failed`: admitted.
 * - `silent`: admitted, and no evidence either way, as it is offline, draining, stopped or excused.
 */
export type DeviceRolloutStatus = {
  device: string;
  properties: Properties;
  stage: "waiting" | "away" | "updating" | "soaking" | "healthy" | "failed" | "silent";
  /** Why it fails, with the new revision or, if it is waiting, with the one that it has. */
  trouble?: string;
};

/** `isNew` is a container that the rollout made, all of whose past is so its doing. */
function troubleOf(reported: WorkloadStatus | undefined, isNew = false): string | undefined {
  if (!reported) return undefined;
  const { name, state, failures = 0, restarts = 0, health, exit, lacks, reason } = reported;
  const loops = (state === "retrying" && failures >= failureThreshold) || (isNew && restarts >= failureThreshold);
  const fails =
    state === "failed" || loops || health === "unhealthy" || (isNew && exit === unhealthyExit) || lacks?.length;
  return fails ? `${name}: ${reason ?? exit ?? state}` : undefined;
}

function ofAdmitted(
  record: DeviceRecord,
  name: string,
  rollout: Rollout,
  now: number,
): Pick<DeviceRolloutStatus, "stage" | "trouble"> {
  const { device, target, status } = record;
  if (rollout.excused.includes(device.name) || device.phase !== "active") return { stage: "silent" };
  const workloadChanges = target.workloadChanges.filter(
    ({ change, deployment }) => change === rollout.id || (deployment === name && (change ?? 0) > rollout.id),
  );
  const placed = workloadChanges.filter(({ workload }) =>
    target.placements.some((placement) => placement.name === workload),
  );
  const reported = placed.map(({ workload }) => currentStatus(record, workload));
  // A failure stands, also if the device has gone since.
  const trouble = reported.map((row, i) => troubleOf(row, placed[i]?.action !== "update")).find(Boolean);
  if (trouble) return { stage: "failed", trouble };
  if (!isOnline(record) || device.drain) return { stage: "silent" };

  const lingers = status.report?.workloads.some((row) =>
    workloadChanges.some((workloadChange) => workloadChange.workload === row.name && !placed.includes(workloadChange)),
  );
  const isUp = (row: WorkloadStatus | undefined): boolean =>
    row !== undefined && ["running", "succeeded", "stopped"].includes(row.state) && row.health !== "starting";
  if (acknowledgement(status.report, target) !== "current" || lingers || !reported.every(isUp))
    return { stage: "updating" };
  if (reported.some((row) => row?.state === "stopped")) return { stage: "silent" };
  const since = Math.max(...workloadChanges.map(({ at }) => at), ...reported.map((row) => row?.since ?? 0));
  return { stage: now - since >= parseDuration(rollout.policy.soak ?? "1s") ? "healthy" : "soaking" };
}

/** Gives a function that says where a device stands, or nothing if the rollout would not move it. */
export function rolloutStatusEvaluator(
  catalog: Catalog,
  name: string,
  rollout: Rollout,
  now: number,
): (record: DeviceRecord) => DeviceRolloutStatus[] {
  const released = { ...catalog, rollouts: omit(catalog.rollouts, [name]) };
  return (record) => {
    const { device, target } = record;
    const known = { device: device.name, properties: allProperties(device) };
    if (hasAdmitted(rollout, device.name)) return [{ ...known, ...ofAdmitted(record, name, rollout, now) }];
    const workloadChanges = diff(target, computeTarget(device, released, target));
    if (workloadChanges.length === 0) return [];
    const trouble = workloadChanges.map(({ workload }) => troubleOf(currentStatus(record, workload))).find(Boolean);
    return [{ ...known, stage: isOnline(record) ? "waiting" : "away", trouble }];
  };
}
