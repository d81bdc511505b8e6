import pLimit from "p-limit";
import type { Change, DeviceEdit } from "../../core/catalog/change.ts";
import type { Enrollment } from "../../core/catalog/device.ts";
import {
  applyChange,
  type DeviceState,
  type PreparedChange,
  updateTargetState,
} from "../../core/target/apply-change.ts";
import { computeTarget } from "../../core/target/workloads/placements.ts";
import { sameValue } from "../../core/util/digest.ts";
import { revokeFirstFew } from "../enrollment/revocations.ts";
import { advanceRollouts } from "../rollouts/rollouts.ts";
import type { Services } from "../services.ts";
import { catalogAt, type Head, loadPreparedChanges, readChanges, readHead, toHead } from "../store/changes.ts";
import { readDevice, readShardPage, type Selection, type StoredRecord } from "../store/devices.ts";
import { deviceNameFromKey, keys, ranges, shardFor } from "../store/keys.ts";
import type { Cursor, RecomputeRequest } from "../store/shard-items.ts";
import { type Item, WriteConflictError } from "../store/table.ts";
import { deliver } from "./deliver.ts";
import { finishDeletions } from "./device-deletion.ts";

const changesPerBatch = 25;
const marksPerPage = 100;

/** Lets every task end before it reports the first failure, so that none runs on into the shard's next turn. */
async function forAll<T>(values: readonly T[], task: (value: T) => Promise<void>): Promise<void> {
  const limit = pLimit(16);
  const results = await Promise.allSettled(values.map((value) => limit(task, value)));
  const failure = results.find((result) => result.status === "rejected");
  if (failure) throw failure.reason;
}

function foldInto(
  services: Services,
  stored: StoredRecord,
  steps: readonly PreparedChange[],
  cursor: number,
): Promise<void> {
  let next: DeviceState = stored;
  const released: Enrollment[] = [];
  for (const step of steps) {
    const { enrollment } = next.device;
    next = applyChange(next, step);
    if (enrollment && enrollment.certificateId !== next.device.enrollment?.certificateId) released.push(enrollment);
  }
  return deliver(services, { stored, next, released, repeated: stored.targetAt > cursor });
}

function selectionOf(changes: readonly Change[]): Selection {
  const names = changes.flatMap(({ scope, devices }) => (scope === "all" ? devices.map(({ name }) => name) : scope));
  return { names, only: changes.every(({ scope }) => scope !== "all") };
}

/** Folds the next few changes into the shard's devices, and gives the cursor to store. */
async function foldBatch(
  services: Services,
  shard: number,
  head: Head,
  cursor: Cursor,
  hasTime: () => boolean,
): Promise<Cursor> {
  const upTo = cursor.partial?.upTo ?? Math.min(head.change.number, cursor.change + changesPerBatch);
  const changes = await readChanges(services.store, head, cursor.change, upTo);
  const steps = await loadPreparedChanges(services.store, changes);
  const selection = selectionOf(changes);
  for (let after = cursor.partial?.after ?? ""; ; ) {
    const { records, next } = await readShardPage(services.store, shard, selection, after);
    await forAll(records, (record) => foldInto(services, record, steps, cursor.change));
    if (next === undefined) break;
    if (!hasTime()) return { change: cursor.change, partial: { upTo, after: next } };
    after = next;
  }
  const deletesHere = ({ name, type }: DeviceEdit): boolean => type === "forget" && shardFor(name) === shard;
  if (changes.some(({ devices }) => devices.some(deletesHere))) await revokeFirstFew(services, shard);
  return { change: upTo };
}

async function resolveMark(
  services: Services,
  { key, body: mark }: Item<RecomputeRequest>,
  head: Head,
  change: number,
): Promise<void> {
  const stored = await readDevice(services.store, deviceNameFromKey(key));
  if (!stored.device.enrollment || Math.max(stored.deviceAt, stored.targetAt) > change) return;
  const facts = mark.facts ?? stored.device.facts;
  const device = sameValue(facts, stored.device.facts) ? stored.device : { ...stored.device, facts };
  const computed = computeTarget(device, await catalogAt(services.store, head, change), stored.target);
  let target = updateTargetState(stored.target, computed, { at: services.now() });
  if (mark.above !== undefined && target.revision <= mark.above) target = { ...target, revision: mark.above + 1 };
  await deliver(services, { stored, next: { ...stored, device, target }, released: [], repeated: true });
}

/** Gives true if there may be more marks. */
async function resolveMarks(services: Services, shard: number, head: Head, change: number): Promise<boolean> {
  const { store } = services;
  const { items, last } = await store.table.page<RecomputeRequest>(ranges.marks(shard), marksPerPage);
  if (items.length === 0) return false;
  await forAll(items, (mark) => resolveMark(services, mark, head, change));
  const emptied = items.filter(({ body }) => body.emptied).map(({ key }) => deviceNameFromKey(key));
  if (emptied.length > 0) await finishDeletions(services, emptied);
  // If the head has moved, a worker that came after this one may have folded that change with the old facts.
  if ((await readHead(store)).change.number !== change) return true;
  await forAll(items, (mark) => store.table.delete(mark));
  return last !== undefined;
}

/** Brings a shard up to the head. When `hasTime` turns false, it saves its place and queues the rest. */
export async function reconcile(services: Services, shard: number, hasTime: () => boolean): Promise<void> {
  const { table } = services.store;
  const key = keys.cursor(shard);
  do {
    const [headItem, cursorItem] = await table.getMany([keys.head, key]);
    const head = toHead(headItem as Item<Change> | undefined);
    let cursor = (cursorItem?.body as Cursor | undefined) ?? { change: 0 };
    // A batch is no snapshot: a cursor that is ahead means that the head was read before another worker's turn.
    if ((cursor.partial?.upTo ?? cursor.change) > head.change.number) continue;
    if (cursor.change < head.change.number) {
      cursor = await foldBatch(services, shard, head, cursor, hasTime);
      if (!(await table.putIfMatch(key, cursor, cursorItem?.etag))) throw new WriteConflictError(key);
    }
    const unfinished = cursor.partial !== undefined || (await resolveMarks(services, shard, head, cursor.change));
    if (unfinished || cursor.change < head.change.number) continue;
    // Every change wakes every shard, so with one of them a rollout starts at once and not at the next sweep.
    if (shard === 0 && head.change.rollouts?.some(({ event }) => event === "started" || event === "running"))
      await advanceRollouts(services);
    return;
  } while (hasTime());
  await services.queue.enqueue([shard]);
}
