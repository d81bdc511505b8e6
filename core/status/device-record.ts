import type { ReasonCode } from "../protocol/reasons.ts";
import type { DeviceState } from "../target/apply-change.ts";
import { findPlacement } from "../target/target.ts";
import { type StoredStatus, syncState, type WorkloadStatus } from "./device-status.ts";

/** A DeviceError as it is stored or shown. `since` is absent for one that was only found while reading. */
export type RecordedError = { reason: ReasonCode; message: string; since?: number };

/** Everything that the control plane knows about one device. */
export type DeviceRecord = DeviceState & {
  status: StoredStatus;
  /** Why the control plane cannot update this device. */
  error?: RecordedError;
  /** The stored status could not be parsed. The next report replaces it. */
  isStatusDamaged?: boolean;
};

/** True if `device` or `target` is only a placeholder. Nothing may be computed from it, or sent to the device. */
export function isDamaged({ error }: Pick<DeviceRecord, "error">): boolean {
  return error?.reason === "RecordDamaged" || error?.reason === "HashMismatch";
}

export function isOnline({ device, status }: DeviceRecord): boolean {
  return device.enrollment !== undefined && status.presence?.online === true;
}

export function isInSync({ status, target }: Pick<DeviceRecord, "status" | "target">): boolean {
  return syncState(status.report, target) === "current";
}

/** Returns the workload's row in the last report, whichever inputs it is about. */
export function lastStatus({ status }: DeviceRecord, workload: string): WorkloadStatus | undefined {
  return status.report?.workloads.find(({ name }) => name === workload);
}

/** Returns the row only if the device has received the current inputs. During a drain it may describe an old container. */
export function acknowledgedStatus(record: DeviceRecord, workload: string): WorkloadStatus | undefined {
  const row = lastStatus(record, workload);
  if (row?.hash !== findPlacement(record.target, workload)?.resolved.hash) return undefined;
  return row?.outdated && !record.target.drain ? undefined : row;
}

/** Returns the row only if it describes the workload with its current inputs. */
export function currentStatus(record: DeviceRecord, workload: string): WorkloadStatus | undefined {
  const row = acknowledgedStatus(record, workload);
  return row?.outdated ? undefined : row;
}
