/** What a workload's last row says about its container: the image, the restarts and the times. */

import { listImages } from "../protocol/workload-spec.ts";
import type { DeviceRecord } from "../status/device-record.ts";
import type { WorkloadStatus } from "../status/device-status.ts";
import { hasRunningContainer, runningHash } from "../status/running-container.ts";
import { findPlacement } from "../target/target.ts";

/** A device that has lost its clock starts at 1970, or at the date of its firmware. */
const earliestPlausibleTime = Date.UTC(2024, 0);

/** Returns the image of the workload's current or recent inputs with this hash. */
export function imageWithHash({ target }: DeviceRecord, workload: string, hash: string): string | undefined {
  const resolved = findPlacement(target, workload)?.resolved;
  if (resolved?.hash === hash) return listImages(resolved.inputs)[0];
  return target.workloadChanges.find(({ previous }) => previous?.hash === hash)?.previous?.image;
}

/** If the agent does not name the image and the target no longer does, its digest identifies it. */
export function runningImage(record: DeviceRecord, row: WorkloadStatus): string | null {
  if (!hasRunningContainer(row)) return null;
  const hash = runningHash(row);
  return row.runningImage ?? (hash && imageWithHash(record, row.name, hash)) ?? row.digest ?? "unknown";
}

/** In a crash loop, the agent of release 0.1.0 sends only the number of consecutive crashes, which is a lower bound. */
export function countRestarts({ restarts, exit, failures }: WorkloadStatus): number {
  return restarts ?? (exit ? failures : undefined) ?? 0;
}

/** Returns a time by the device's clock, unless that clock is evidently wrong. */
function ifPlausible(
  { status: { report } }: DeviceRecord,
  row: WorkloadStatus,
  time: number | undefined,
): number | undefined {
  if (!report || time === undefined || report.conditions?.some(({ reason }) => reason === "ClockWrong"))
    return undefined;
  // A crash loop is one state that spans many runs. Any other state began before it was first reported.
  const latest = row.state === "retrying" ? report.at : row.since;
  return time >= earliestPlausibleTime && time <= latest ? time : undefined;
}

/** The agent of release 0.1.0 sends the start time only as the last part of the run's id. */
function startTimeOfRun({ run }: WorkloadStatus): number | undefined {
  const digits = run && /@(\d+)$/.exec(run)?.[1];
  return digits ? Number(digits) : undefined;
}

/** Returns when the running container started or the last one exited, or else when the state was first reported. */
export function stateSince(record: DeviceRecord, row: WorkloadStatus): number {
  const hasEnded = ["retrying", "succeeded", "failed", "stopped"].includes(row.state);
  const exitedAt = hasEnded ? row.exitedAt : undefined;
  const time = hasRunningContainer(row) ? (row.startedAt ?? startTimeOfRun(row)) : exitedAt;
  return ifPlausible(record, row, time) ?? row.since;
}

/** Without a usable time from the device, a crash loop's latest report is the closest to its latest exit. */
export function lastExitTime(record: DeviceRecord, row: WorkloadStatus): number {
  const reportedAt = row.state === "retrying" ? record.status.report?.at : undefined;
  return ifPlausible(record, row, row.exitedAt) ?? reportedAt ?? stateSince(record, row);
}

/** Returns null if the device is online, or has never connected. */
export function offlineSince(record: DeviceRecord): string | null {
  const { presence } = record.status;
  return presence && !presence.online ? new Date(presence.since).toISOString() : null;
}
