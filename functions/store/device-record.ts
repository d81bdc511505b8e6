import { unknownDevice } from "../../core/catalog/device.ts";
import { DeviceError } from "../../core/catalog/device-error.ts";
import { type DeviceRecord, isDamaged, type RecordedError } from "../../core/status/device-record.ts";
import { initialTargetState } from "../../core/target/target-state.ts";
import { DamagedItemError, type Item, NewerFormatError, parseItem, type RawItem } from "./item-kind.ts";
import { type DeviceFailureItem, itemKinds } from "./items.ts";
import type { DevicePart } from "./keys.ts";
import type { Store } from "./store.ts";
import { fromStoredTarget } from "./stored-target.ts";

/** A device's record with the etags that a write must match. A device without items reads as `deleted`. */
export type StoredRecord = DeviceRecord & {
  etags: Partial<Record<DevicePart, string>>;
  /** The version of the last recompute request whose facts the device has taken. */
  factsVersion?: number;
  /** Set if `reconcile` has failed on this device, and has gone on without it. */
  failure?: Item<DeviceFailureItem>;
  newerStatus?: NewerFormatError;
};

function toRecordedError(error: unknown): RecordedError {
  if (error instanceof DeviceError) return { reason: error.reason, message: error.message };
  if (!(error instanceof DamagedItemError)) throw error;
  return { reason: "RecordDamaged", message: `its record cannot be read: ${error.message}` };
}

/** Assembles a record from a device's items. A part that is damaged gets a placeholder, and sets `error`. */
export async function parseRecord({ catalogs }: Store, name: string, items: readonly RawItem[]): Promise<StoredRecord> {
  const find = (part: DevicePart): RawItem | undefined => items.find(({ key }) => key.sk.endsWith(`#${part}`));
  const [device, failure, status, target] = [find("device"), find("failure"), find("status"), find("target")];
  const record: StoredRecord = {
    device: unknownDevice(name),
    deviceAt: 0,
    target: initialTargetState,
    targetAt: 0,
    status: {},
    etags: { device: device?.etag, status: status?.etag, target: target?.etag },
    failure: failure && parseItem(itemKinds.failure, failure),
  };
  try {
    if (status) record.status = parseItem(itemKinds.status, status).body;
  } catch (error) {
    if (error instanceof NewerFormatError) record.newerStatus = error;
    record.isStatusDamaged = true;
  }
  try {
    if (device) {
      const { change, factsVersion: _, ...fields } = parseItem(itemKinds.device, device).body;
      [record.device, record.deviceAt] = [fields, change];
    }
    if (target) {
      const { body } = parseItem(itemKinds.target, target);
      [record.target, record.targetAt] = [await fromStoredTarget(catalogs, body), body.change];
      // The target is written first, so its version is never behind the device's.
      record.factsVersion = body.factsVersion;
    }
    // Whether a record is damaged is known from this read. A stored verdict on that may be out of date.
    if (record.failure) record.error = isDamaged({ error: record.failure.body }) ? catchingUp : record.failure.body;
  } catch (error) {
    record.error = toRecordedError(error);
    // A damaged device has to appear in listings, so that someone can delete it.
    if (record.device.phase === "deleted") record.device = { ...record.device, phase: "active" };
  }
  return record;
}

const catchingUp: RecordedError = { reason: "Pending", message: "its record was repaired, and has yet to catch up" };
