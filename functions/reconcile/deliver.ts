import type { Enrollment } from "../../core/catalog/device.ts";
import { DeviceError } from "../../core/catalog/device-error.ts";
import { isInSync } from "../../core/status/device-record.ts";
import type { DeviceState } from "../../core/target/apply-change.ts";
import type { TargetState } from "../../core/target/target-state.ts";
import { requestRevocation, revokeEarlierCertificates } from "../enrollment/revocations.ts";
import { retireKeys } from "../keys/device-keys.ts";
import { sendSpec, toRecipient } from "../messaging/send.ts";
import type { Services } from "../services.ts";
import { byChangePrefix } from "../store/attributes.ts";
import type { StoredRecord } from "../store/device-record.ts";
import type { TypedKey } from "../store/item-kind.ts";
import type { PendingDelivery } from "../store/items.ts";
import { keys } from "../store/keys.ts";
import { toStoredTarget } from "../store/stored-target.ts";
import { WriteConflictError } from "../store/table.ts";

export const firstResendMs = 60_000;

export function newDelivery({ now }: Services, { revision }: TargetState): PendingDelivery {
  return { revision, resends: 0, dueAt: now() + firstResendMs };
}

export type Delivery = {
  stored: StoredRecord;
  next: DeviceState;
  /** The version of the facts in `next`. It is undefined until a device has reported any. */
  factsVersion?: number;
  /** The enrollments that ended on the way to `next`, because the device was deleted or replaced. */
  endedEnrollments: readonly Enrollment[];
  /** An earlier attempt may have stored this target and died before it published the spec. */
  mayBeRetry: boolean;
  /** The shard's cursor will move, which tells readers to look for the write. */
  isByChange: boolean;
};

/**
 * Stores a device's new state and sends its spec. A crash after any step is safe, because of their order:
 *
 * 1. The pending delivery, so that `sweep` resends whatever is stored later.
 * 2. The target.
 * 3. The spec is published.
 * 4. The device. Until this is written, a retry finds the same work to do.
 *
 * Returns the error if the state was stored but the spec could not be built.
 */
export async function deliver(
  services: Services,
  { stored, next, factsVersion = stored.factsVersion, endedEnrollments, mayBeRetry, isByChange }: Delivery,
): Promise<DeviceError | undefined> {
  const { table } = services.store;
  const { device, target } = next;
  const write = async <T>(key: TypedKey<T>, body: T, etag: string | undefined): Promise<void> => {
    if (!(await table.putIfMatch(key, body, etag))) throw new WriteConflictError(key);
  };

  for (const enrollment of endedEnrollments) {
    await requestRevocation(services, device.name, enrollment);
    // A rotation ends a certificate, but not the enrollment.
    if (enrollment.at !== device.enrollment?.at) await retireKeys(services, device.name, enrollment);
  }
  const isNewlyEnrolled =
    device.enrollment && device.enrollment.certificateId !== stored.device.enrollment?.certificateId;
  if (isNewlyEnrolled) await revokeEarlierCertificates(services, device.name);

  const isRevised = target.revision !== stored.target.revision;
  if (isRevised && device.enrollment)
    await table.put(keys.pendingDelivery(device.name), newDelivery(services, target), target.revision);
  const targetKey = { ...keys.target(device.name), stampPrefix: isByChange ? byChangePrefix : undefined };
  // A new version of the facts changes both etags, so that a worker with an earlier version can write neither item.
  const hasNewFacts = factsVersion !== stored.factsVersion;
  if (target !== stored.target || hasNewFacts)
    await write(targetKey, { ...toStoredTarget(target, next.targetAt), factsVersion }, stored.etags.target);
  let sendError: DeviceError | undefined;
  if (device.enrollment && (isRevised || (mayBeRetry && !isInSync({ status: stored.status, target })))) {
    await sendSpec(services, toRecipient({ device, status: stored.status }), target).catch((error) => {
      if (!(error instanceof DeviceError)) throw error;
      sendError = error;
    });
  }
  if (device !== stored.device || hasNewFacts)
    await write(keys.device(device.name), { ...device, change: next.deviceAt, factsVersion }, stored.etags.device);
  return sendError;
}
