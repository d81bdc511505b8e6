import type { Enrollment } from "../../core/catalog/device.ts";
import { syncState } from "../../core/status/device-status.ts";
import type { DeviceState, TargetState } from "../../core/target/apply-change.ts";
import { requestRevocation, revokeEarlierCertificates } from "../enrollment/revocations.ts";
import { sendTarget } from "../messaging/send.ts";
import type { Services } from "../services.ts";
import type { StoredDevice, StoredRecord } from "../store/devices.ts";
import { type DevicePart, keys } from "../store/keys.ts";
import type { PendingDelivery } from "../store/shard-items.ts";
import { toStored } from "../store/stored-target.ts";
import { WriteConflictError } from "../store/table.ts";

export const firstResendMs = 60_000;

export function newDelivery({ now }: Services, { revision }: TargetState): PendingDelivery {
  return { revision, resends: 0, dueAt: now() + firstResendMs };
}

export type Delivery = {
  stored: StoredRecord;
  next: DeviceState;
  /** Enrollments that ended on the way to `next`, as the device was deleted or replaced. */
  released: readonly Enrollment[];
  /** An earlier try may have stored this target and died before it published. */
  repeated: boolean;
};

/**
 * Makes a device's new state real. The order lets any step be the last: the open item is there before a target can
 * need resending, and the device goes last, so that until all else is done a new try sees the same work.
 */
export async function deliver(services: Services, { stored, next, released, repeated }: Delivery): Promise<void> {
  const { store } = services;
  const { device, target } = next;
  const write = async (part: DevicePart, body: unknown): Promise<void> => {
    const key = keys.part(device.name, part);
    if (!(await store.table.putIfMatch(key, body, stored.etags[part]))) throw new WriteConflictError(key);
  };

  for (const enrollment of released) await requestRevocation(services, device.name, enrollment);
  if (device.enrollment && device.enrollment.certificateId !== stored.device.enrollment?.certificateId) {
    await revokeEarlierCertificates(services, device.name);
  }

  const revised = target.revision !== stored.target.revision;
  if (revised && device.enrollment) {
    await store.table.put(keys.open(device.name), newDelivery(services, target), target.revision);
  }
  if (target !== stored.target) await write("target", toStored(target, next.targetAt));
  if (device.enrollment && (revised || (repeated && syncState(stored.status.report, target) !== "current"))) {
    await sendTarget(services, device, target);
  }
  if (device !== stored.device) await write("device", { ...device, change: next.deviceAt } satisfies StoredDevice);
}
