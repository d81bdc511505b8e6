import type { DeviceState } from "../core/change/fold.ts";
import { standing } from "../core/fleet/status.ts";
import { thingName } from "../core/protocol/topics.ts";
import { sendTarget } from "./send.ts";
import type { Services } from "./services.ts";
import type { StoredDevice, StoredRecord } from "./store/devices.ts";
import { type DevicePart, keys } from "./store/keys.ts";
import type { Open } from "./store/shard-items.ts";
import { toStored } from "./store/stored-target.ts";
import { Contention } from "./store/table.ts";

export const firstResendMs = 60_000;

export type Delivery = {
  stored: StoredRecord;
  next: DeviceState;
  /** Certificates that the device has given up on the way. */
  released: readonly string[];
  /** An earlier try may have stored this target and died before it published. */
  repeated: boolean;
};

/**
 * Makes a device's new state real. The order lets any step be the last: the open item is there before a target can
 * need resending, and the device goes last, so that until all else is done a new try sees the same work.
 */
export async function deliver(services: Services, { stored, next, released, repeated }: Delivery): Promise<void> {
  const { store, registry, stack } = services;
  const { device, target } = next;
  const write = async (part: DevicePart, body: unknown): Promise<void> => {
    const key = keys.part(device.name, part);
    if (!(await store.table.swap(key, body, stored.tags[part]))) throw new Contention(key);
  };

  // Before the target: a new one is not for the certificate that it replaces.
  for (const certificateId of released) await registry.revoke(certificateId);
  if (released.length > 0) await registry.disconnect(thingName(stack, device.name));

  const revised = target.revision !== stored.target.revision;
  if (revised && device.enrolment) {
    const open: Open = { revision: target.revision, resends: 0, dueAt: services.now() + firstResendMs };
    await store.table.putAmongOthers(keys.open(device.name), open, open.revision);
  }
  if (target !== stored.target) await write("target", toStored(target, next.targetAt));
  if (device.enrolment && (revised || (repeated && standing(stored.status.report, target) !== "current"))) {
    await sendTarget(services, device.name, target);
  }
  if (device !== stored.device) await write("device", { ...device, change: next.deviceAt } satisfies StoredDevice);
}
