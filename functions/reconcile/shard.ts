/**
 * Brings one shard up to the latest change. It replays the change log from the shard's cursor, and so is not
 * level-triggered: a device is read only if a change or a recompute request concerns it. Every step may run twice.
 */

import pLimit from "p-limit";
import { type Change, reachOfChange } from "../../core/catalog/change.ts";
import type { DeviceEdit } from "../../core/catalog/device-edit.ts";
import { joinReaches, type Reach } from "../../core/catalog/reach.ts";
import { revokeFirstFew } from "../enrollment/revocations.ts";
import { SeedCollector } from "../rollouts/board-seed.ts";
import type { Services } from "../services.ts";
import { catalogAt, type Head, loadPreparedChanges, readChanges, readHead } from "../store/changes.ts";
import { IndexUpdate } from "../store/device-index.ts";
import { allDevices, readDevice, readShardPage, type Selection, selectReach } from "../store/devices.ts";
import { readCursor } from "../store/fleet.ts";
import type { Cursor } from "../store/items.ts";
import { deviceNameFromKey, keys, ranges, shardFor } from "../store/keys.ts";
import { WriteConflictError } from "../store/table.ts";
import { reconcileDevice } from "./device.ts";
import { finishDeletions } from "./device-deletion.ts";

const changesPerBatch = 25;
const requestsPerPage = 100;

/** Waits for every task before it throws the first failure, so that no task overlaps with the shard's next run. */
async function forAll<T, R>(values: readonly T[], task: (value: T) => Promise<R>): Promise<R[]> {
  const limit = pLimit(16);
  const results = await Promise.allSettled(values.map((value) => limit(task, value)));
  return results.map((result) => {
    if (result.status === "rejected") throw result.reason;
    return result.value;
  });
}

function affectedDevices(changes: readonly Change[]): { reach: Reach | undefined; selection: Selection } {
  const edited = changes.flatMap(({ devices }) => devices.map(({ name }) => name));
  const reach = joinReaches(...changes.map(reachOfChange));
  return { reach, selection: selectReach(reach, edited) };
}

/** Writes the index rows of a shard that has none, as after an upgrade from release 0.1.0. Returns the cursor to store. */
async function backfillIndex(
  services: Services,
  shard: number,
  head: Head,
  cursor: Cursor,
  hasTime: () => boolean,
): Promise<Cursor> {
  const { store } = services;
  const catalog = await catalogAt(store, head, cursor.change);
  const index = new IndexUpdate(store, shard, cursor.change, [catalog]);
  let { indexed = "" } = cursor;
  while (indexed !== true) {
    const { records, next } = await readShardPage(store, shard, allDevices, indexed);
    await forAll(records, ({ device }) => index.note(device, device, true));
    await index.flush();
    indexed = next ?? true;
    if (!hasTime()) break;
  }
  return { ...cursor, indexed, at: services.now() };
}

/** Applies the next few changes to the shard's devices, and returns the cursor to store. */
async function applyNextBatch(
  services: Services,
  shard: number,
  head: Head,
  cursor: Cursor,
  hasTime: () => boolean,
): Promise<Cursor> {
  const { store } = services;
  const upTo = cursor.partial?.upTo ?? Math.min(head.change.number, cursor.change + changesPerBatch);
  const changes = await readChanges(store, head, cursor.change, upTo);
  const [prepared, before] = await Promise.all([
    loadPreparedChanges(store, changes),
    catalogAt(store, head, cursor.change),
  ]);
  const catalog = prepared.at(-1)?.catalog ?? before;
  const index = new IndexUpdate(store, shard, upTo, [before, ...prepared.map((change) => change.catalog)]);
  const batch = { head, after: cursor.change, upTo, changes: prepared, catalog, index };
  const { indexed } = cursor;
  const reader = { selectors: indexed === true ? index.listed : undefined };
  const { reach, selection } = affectedDevices(changes);
  const seeds = await SeedCollector.open(services, shard, { ...batch, reach }, cursor.partial?.after ?? "");
  let isChanged = false;
  const writtenAt = (): number => (isChanged ? undefined : cursor.at) ?? services.now();
  for (let after = cursor.partial?.after ?? ""; ; ) {
    const { records, next } = await readShardPage(store, shard, selection, after, reader);
    const changed = await forAll(records, (record) => reconcileDevice(services, record, batch));
    isChanged ||= changed.includes(true);
    for (const [i, record] of records.entries()) seeds.note(record, changed[i] !== false);
    await index.flush();
    const goesOn = next !== undefined && hasTime();
    if (!goesOn) await seeds.save(next ?? null);
    if (next === undefined) break;
    if (!goesOn) return { change: cursor.change, indexed, partial: { upTo, after: next }, at: writtenAt() };
    after = next;
  }
  await index.dropUnusedLists();
  const deletesFromShard = ({ name, type }: DeviceEdit): boolean => type === "forget" && shardFor(name) === shard;
  if (changes.some(({ devices }) => devices.some(deletesFromShard))) await revokeFirstFew(services, shard);
  return { change: upTo, indexed, at: writtenAt() };
}

/** Serves one page of recompute requests. Returns true if there may be more to do. */
async function serveRecomputeRequests(services: Services, shard: number, head: Head, change: number): Promise<boolean> {
  const { store } = services;
  const { items, last } = await store.table.page(ranges.recomputeRequests(shard), requestsPerPage);
  if (items.length === 0) return false;
  const catalog = await catalogAt(store, head, change);
  const index = new IndexUpdate(store, shard, change, [catalog]);
  const batch = { head, after: change, upTo: change, changes: [], catalog, index };
  await forAll(items, async ({ key, body }) =>
    reconcileDevice(services, await readDevice(store, deviceNameFromKey(key)), batch, body),
  );
  await index.flush();
  const emptied = items.filter(({ body }) => body.emptied).map(({ key }) => deviceNameFromKey(key));
  if (emptied.length > 0) await finishDeletions(services, emptied);
  // If there is a newer change, another worker may have applied it with the old facts, so the requests must stay.
  if ((await readHead(store)).change.number !== change) return true;
  await forAll(items, (item) => store.table.delete(item));
  return last !== undefined;
}

/** When `hasTime` turns false, it saves the cursor and enqueues the shard again. */
export async function reconcile(services: Services, shard: number, hasTime: () => boolean): Promise<void> {
  const { store } = services;
  const key = keys.cursor(shard);
  do {
    const [head, cursorItem] = await Promise.all([readHead(store), store.table.get(key)]);
    const stored = await readCursor(store, cursorItem);
    let cursor = stored;
    // The two reads are not a snapshot. A cursor that is ahead means that the head was read before another worker ran.
    if ((cursor.partial?.upTo ?? cursor.change) > head.change.number) continue;
    if (cursor.change < head.change.number) cursor = await applyNextBatch(services, shard, head, cursor, hasTime);
    // Changes go first, so that building the index holds up none of them.
    if (cursor.indexed !== true && cursor.change === head.change.number && head.etag)
      cursor = await backfillIndex(services, shard, head, cursor, hasTime);
    if (cursor !== stored && !(await store.table.putIfMatch(key, cursor, cursorItem?.etag)))
      throw new WriteConflictError(key);
    const hasMore =
      cursor.partial !== undefined || (await serveRecomputeRequests(services, shard, head, cursor.change));
    if (!hasMore && cursor.change >= head.change.number && typeof cursor.indexed !== "string") return;
  } while (hasTime());
  await services.queue.enqueue([shard]);
}
