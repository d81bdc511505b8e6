/**
 * Revokes and then deletes the certificates of devices that were deleted or replaced.
 *
 * IoT Core updates only ten certificates a second, so revocations go through an outbox in the table. `reconcile`
 * carries out the first few at once and `sweep` the rest, and deleting many devices holds up no deployment.
 */
import type { Enrollment } from "../../core/catalog/device.ts";
import { enrolledThingName } from "../../core/protocol/topics.ts";
import type { Services } from "../services.ts";
import { deviceNameFromKey, keys, ranges, shards } from "../store/keys.ts";
import type { Revocation } from "../store/shard-items.ts";
import type { Item } from "../store/table.ts";

const immediatePerShard = 2;
const perSweepAndShard = 25;

export function requestRevocation({ store, stack }: Services, device: string, enrollment: Enrollment): Promise<void> {
  const { certificateId } = enrollment;
  const revocation: Revocation = { certificateId, thing: enrolledThingName(stack, device, enrollment) };
  return store.table.put(keys.revocation(device, certificateId), revocation);
}

async function revoke({ store: { table }, registry }: Services, item: Item<Revocation>): Promise<void> {
  const { certificateId, thing } = item.body;
  await registry.revoke(certificateId);
  await registry.disconnect(thing);
  await table.put(keys.revoked(deviceNameFromKey(item.key), certificateId), item.body);
  await table.delete(item);
}

/** Must succeed before a newly enrolled device is sent anything, as an earlier certificate could read its topic. */
export async function revokeEarlierCertificates(services: Services, device: string): Promise<void> {
  for (const item of await services.store.table.all<Revocation>(ranges.revocationsOf(device)))
    await revoke(services, item);
}

/** One at a time, to stay near IoT Core's rate. A failure leaves that item for the next sweep. */
async function inTurn(
  { log }: Services,
  items: readonly Item<Revocation>[],
  hasTime: () => boolean,
  task: (item: Item<Revocation>) => Promise<void>,
): Promise<void> {
  for (const item of items) {
    if (!hasTime()) return;
    await task(item).catch((error) => log.error("could not retire a certificate", { ...item.body, error }));
  }
}

export async function revokeFirstFew(services: Services, shard: number): Promise<void> {
  const { items } = await services.store.table.page<Revocation>(ranges.revocations(shard), immediatePerShard);
  await inTurn(
    services,
    items,
    () => true,
    (item) => revoke(services, item),
  );
}

export async function sweepRevocations(services: Services, hasTime: () => boolean): Promise<void> {
  const { table } = services.store;
  const [pending = [], revoked = []] = await Promise.all(
    [ranges.revocations, ranges.revoked].map(async (rangeOf) => {
      const pages = await Promise.all(shards.map((shard) => table.page<Revocation>(rangeOf(shard), perSweepAndShard)));
      return pages.flatMap(({ items }) => items);
    }),
  );
  await inTurn(services, pending, hasTime, (item) => revoke(services, item));
  await inTurn(services, revoked, hasTime, async (item) => {
    if (await services.registry.remove(item.body.certificateId, item.body.thing)) await table.delete(item);
  });
}
