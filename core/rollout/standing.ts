import { standing as acknowledgement, type WorkloadStatus } from "../fleet/status.ts";
import { currentStatus, type DeviceRecord, isOnline } from "../fleet/views.ts";
import { propertiesOf } from "../model/device.ts";
import type { Properties } from "../model/properties.ts";
import { parseDuration } from "../model/units.ts";
import { failuresInARow, unhealthyExit } from "../protocol/messages.ts";
import { omit } from "../records.ts";
import type { Catalog } from "../target/catalog.ts";
import { computeTarget } from "../target/compute-target.ts";
import { diff } from "../target/diff.ts";
import { admits, type Rollout } from "./rollout.ts";

/**
 * Where one device stands in a rollout.
 * - `waiting`, `away`: not admitted yet, and online or not.
 * - `updating`, `soaking`, `healthy`, `failed`: admitted.
 * - `silent`: admitted, and no evidence either way, as it is offline, draining, stopped or excused.
 */
export type Standing = {
  device: string;
  properties: Properties;
  stage: "waiting" | "away" | "updating" | "soaking" | "healthy" | "failed" | "silent";
  /** Why it fails, with the new revision or, if it is waiting, with the one that it has. */
  trouble?: string;
};

/** `isNew` is a container that the rollout made, all of whose past is so its doing. */
function troubleOf(heard: WorkloadStatus | undefined, isNew = false): string | undefined {
  if (!heard) return undefined;
  const { name, state, failures = 0, restarts = 0, health, exit, lacks, reason } = heard;
  const loops = (state === "retrying" && failures >= failuresInARow) || (isNew && restarts >= failuresInARow);
  const fails =
    state === "failed" || loops || health === "unhealthy" || (isNew && exit === unhealthyExit) || lacks?.length;
  return fails ? `${name}: ${reason ?? exit ?? state}` : undefined;
}

function ofAdmitted(
  record: DeviceRecord,
  name: string,
  rollout: Rollout,
  now: number,
): Pick<Standing, "stage" | "trouble"> {
  const { device, target, status } = record;
  if (rollout.excused.includes(device.name) || device.life !== "active") return { stage: "silent" };
  const moves = target.moves.filter(
    ({ change, deployment }) => change === rollout.id || (deployment === name && (change ?? 0) > rollout.id),
  );
  const placed = moves.filter(({ workload }) => target.placements.some((placement) => placement.name === workload));
  const heard = placed.map(({ workload }) => currentStatus(record, workload));
  // A failure stands, also if the device has gone since.
  const trouble = heard.map((row, i) => troubleOf(row, placed[i]?.action !== "update")).find(Boolean);
  if (trouble) return { stage: "failed", trouble };
  if (!isOnline(record) || device.drain) return { stage: "silent" };

  const lingers = status.report?.workloads.some((row) =>
    moves.some((move) => move.workload === row.name && !placed.includes(move)),
  );
  const isUp = (row: WorkloadStatus | undefined): boolean =>
    row !== undefined && ["running", "succeeded", "stopped"].includes(row.state) && row.health !== "starting";
  if (acknowledgement(status.report, target) !== "current" || lingers || !heard.every(isUp))
    return { stage: "updating" };
  if (heard.some((row) => row?.state === "stopped")) return { stage: "silent" };
  const since = Math.max(...moves.map(({ at }) => at), ...heard.map((row) => row?.since ?? 0));
  return { stage: now - since >= parseDuration(rollout.policy.soak ?? "1s") ? "healthy" : "soaking" };
}

/** Gives a function that says where a device stands, or nothing if the rollout would not move it. */
export function standingsIn(
  catalog: Catalog,
  name: string,
  rollout: Rollout,
  now: number,
): (record: DeviceRecord) => Standing[] {
  const released = { ...catalog, rollouts: omit(catalog.rollouts, [name]) };
  return (record) => {
    const { device, target } = record;
    const known = { device: device.name, properties: propertiesOf(device) };
    if (admits(rollout, device.name)) return [{ ...known, ...ofAdmitted(record, name, rollout, now) }];
    const moves = diff(target, computeTarget(device, released, target));
    if (moves.length === 0) return [];
    const trouble = moves.map(({ workload }) => troubleOf(currentStatus(record, workload))).find(Boolean);
    return [{ ...known, stage: isOnline(record) ? "waiting" : "away", trouble }];
  };
}
