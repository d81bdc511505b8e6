import type { DeviceState, TargetState } from "../core/change/fold.ts";
import { standing } from "../core/fleet/status.ts";
import type { Enrolment } from "../core/model/device.ts";
import { requestRevocation, revokeEarlierCertificates } from "./revocations.ts";
import { sendTarget } from "./send.ts";
import type { Services } from "./services.ts";
import type { StoredDevice, StoredRecord } from "./store/devices.ts";
import { type DevicePart, keys } from "./store/keys.ts";
import type { Open } from "./store/shard-items.ts";
import { toStored } from "./store/stored-target.ts";
import { Contention } from "./store/table.ts";

export const firstResendMs = 60_000;

export function newDelivery({ now }: Services, { revision }: TargetState): Open {
  return { revision, resends: 0, dueAt: now() + firstResendMs };
}

export type Delivery = {
  stored: StoredRecord;
  next: DeviceState;
  /** Enrollments that ended on the way to `next`, as the device was deleted or replaced. */
  released: readonly Enrolment[];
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
    if (!(await store.table.swap(key, body, stored.tags[part]))) throw new Contention(key);
  };

  for (const enrolment of released) await requestRevocation(services, device.name, enrolment);
  if (device.enrolment && device.enrolment.certificateId !== stored.device.enrolment?.certificateId) {
    await revokeEarlierCertificates(services, device.name);
  }

  const revised = target.revision !== stored.target.revision;
  if (revised && device.enrolment) {
    await store.table.put(keys.open(device.name), newDelivery(services, target), target.revision);
  }
  if (target !== stored.target) await write("target", toStored(target, next.targetAt));
  if (device.enrolment && (revised || (repeated && standing(stored.status.report, target) !== "current"))) {
    await sendTarget(services, device, target);
  }
  if (device !== stored.device) await write("device", { ...device, change: next.deviceAt } satisfies StoredDevice);
}
