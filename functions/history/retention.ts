import pLimit from "p-limit";
import type { Retention } from "../../core/api/schemas.ts";
import { isActive } from "../../core/catalog/rollout-state.ts";
import type { Services } from "../services.ts";
import { type Head, readRetainedChanges } from "../store/changes.ts";
import { readDevice } from "../store/devices.ts";
import type { Positions } from "../store/fleet.ts";
import { DamagedItemError } from "../store/item-kind.ts";
import type { Housekeeping } from "../store/items.ts";
import { deviceNameFromKey, keys, ranges, shards } from "../store/keys.ts";
import { listSubjects } from "./history-index.ts";

const changesPerBatch = 100;

export async function readRetention({ store }: Services): Promise<Retention> {
  return (await store.table.get(keys.settings))?.body ?? { retentionMs: null };
}

export async function setRetention({ store }: Services, retention: Retention): Promise<Retention> {
  await store.table.put(keys.settings, retention);
  return retention;
}

/** Returns the oldest change that a device which `reconcile` has failed on still has to replay from. */
async function findOldestMissed({ store }: Services): Promise<number> {
  const retries = await Promise.all(shards.map((shard) => store.table.allRaw(ranges.reconcileRetries(shard))));
  const records = await pLimit(16).map(retries.flat(), ({ key }) => readDevice(store, deviceNameFromKey(key)));
  return records.reduce(
    (oldest, { failure }) => Math.min(oldest, failure?.body.after ?? oldest),
    Number.POSITIVE_INFINITY,
  );
}

/** A wait for a rollout or an operation reads the change that started it, however long it has been paused. */
async function findOldestActive({ store }: Services, head: Head): Promise<number> {
  const { rollouts, operations = [] } = await store.catalogs.at(head.change.index);
  return Math.min(
    ...Object.values(rollouts).flatMap((rollout) => (isActive(rollout) ? rollout.id : [])),
    ...operations.flatMap(({ state, spec }) => (state === "running" ? spec.id : [])),
  );
}

/** Returns the last of the next few changes that are past the retention and no longer needed. The latest change always stays. */
export async function findExpired(
  services: Services,
  { head, cursors }: Positions,
  { expired, indexed }: Housekeeping,
): Promise<number> {
  const { retentionMs } = await readRetention(services);
  const limit = Math.min(indexed.change, ...cursors.map(({ change }) => change - 1), expired + changesPerBatch);
  if (retentionMs === null || limit <= expired) return expired;
  const isOld = ({ at }: { at: number }): boolean => at < services.now() - retentionMs;
  if (!(await readRetainedChanges(services.store, head, expired, expired + 1)).every(isOld)) return expired;
  const needed = Math.min(await findOldestMissed(services), await findOldestActive(services, head));
  const changes = await readRetainedChanges(services.store, head, expired, Math.min(limit, needed - 1));
  const firstKept = changes.find((change) => !isOld(change));
  return firstKept ? firstKept.number - 1 : (changes.at(-1)?.number ?? expired);
}

/** Deletes an expired change, and nominates for garbage collection what only it may have referred to. It is safe to repeat. */
export async function deleteChange({ store }: Services, { head }: Positions, number: number): Promise<void> {
  const { table, catalogs } = store;
  const [change, next] = await readRetainedChanges(store, head, number - 1, number + 1).catch((error) => {
    if (error instanceof DamagedItemError) return [];
    throw error;
  });
  if (change?.number === number && next) {
    await catalogs.nominateUnused(change.index, next.index, number);
    const garbage = [
      ...(change.secret ? [`secret#${change.secret.name}`] : []),
      ...(change.operation?.spec.release ? [`release#${change.operation.spec.release}`] : []),
    ];
    await pLimit(16).map(garbage, (id) => table.put(keys.garbage(id), null, number));
    await pLimit(16).map(listSubjects(change), (name) => table.deleteUpTo(keys.historyRow(name, number), number));
  }
  for (const event of await table.allRaw(ranges.tokenEvents(number - 1, number - 1))) await table.delete(event);
  const item = await table.getRaw(keys.change(number));
  if (item) await table.deleteWhole(item);
}
