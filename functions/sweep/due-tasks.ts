/** The per-device tasks that `sweep` repeats with backoff until they are no longer needed. */

import pLimit from "p-limit";
import { isOnline } from "../../core/status/device-record.ts";
import { backoff } from "../../core/util/backoff.ts";
import { checkConnection } from "../ingest/presence.ts";
import { resendSpec } from "../messaging/send.ts";
import { firstResendMs } from "../reconcile/deliver.ts";
import type { Services } from "../services.ts";
import type { StoredRecord } from "../store/device-record.ts";
import { readDevice } from "../store/devices.ts";
import type { Item, TypedRange } from "../store/item-kind.ts";
import type { DueTask } from "../store/items.ts";
import { deviceNameFromKey, keys, ranges, shardFor, shards } from "../store/keys.ts";
import { WriteConflictError } from "../store/table.ts";

const maxIntervalMs = 3_600_000;
/** When thousands are overdue, their reports are usually waiting in the queue, and a resend would only add to it. */
const maxPerSweep = 1000;
const itemsPerShard = 1000;

type TaskBody = DueTask & { revision?: number };

type Task = {
  name: string;
  range(shard: number): TypedRange<TaskBody>;
  isNeeded(record: StoredRecord): Promise<boolean>;
  run(record: StoredRecord): Promise<void>;
};

/** `total` is set at the end of a pass over the items, and counts them whether they are due or not. */
type Batch = { items: Item<TaskBody>[]; total?: number };

/** Reads a page of each shard. A backlog takes several sweeps, and each continues where the one before it stopped. */
async function readBatch({ store: { table } }: Services, task: Task): Promise<Batch> {
  const key = keys.taskCursor(task.name);
  const cursor = await table.get(key);
  const pages = await Promise.all(
    shards.map((shard) => {
      const after = cursor?.body.after[shard];
      return after === null ? undefined : table.page(task.range(shard), itemsPerShard, after);
    }),
  );
  const items = pages.flatMap((page) => page?.items ?? []);
  const counted = (cursor?.body.counted ?? 0) + items.length;
  const after = pages.map((page) => page?.last ?? null);
  if (after.some(Boolean)) {
    await table.put(key, { after, counted });
    return { items };
  }
  if (cursor) await table.delete(cursor);
  return { items, total: counted };
}

/** Returns the batch's `total`. */
async function runDue(services: Services, hasTime: () => boolean, task: Task): Promise<number | undefined> {
  const { store, now, log } = services;
  const { items, total } = await readBatch(services, task);
  const overdue = items.filter(({ body }) => body.dueAt <= now());
  const due = overdue.sort((a, b) => a.body.dueAt - b.body.dueAt).slice(0, maxPerSweep);
  await pLimit(16).map(due, async (item) => {
    if (!hasTime()) return;
    const { key, body, etag } = item;
    try {
      const record = await readDevice(store, deviceNameFromKey(key));
      if (!(await task.isNeeded(record))) return await store.table.delete(item);
      const resends = body.resends + 1;
      const dueAt = now() + backoff(resends + 1, firstResendMs, maxIntervalMs);
      await store.table.putIfMatch(key, { ...body, resends, dueAt }, etag, body.revision);
      await task.run(record);
    } catch (error) {
      if (!(error instanceof WriteConflictError)) log.error("a task for a device failed", { item: key.sk, error });
    }
  });
  return total;
}

/** A device asks for its spec when it connects, so nothing is kept for one that is not connected. */
export async function sweepDeliveries(services: Services, hasTime: () => boolean): Promise<void> {
  const count = await runDue(services, hasTime, {
    name: "deliveries",
    range: ranges.pendingDeliveries,
    isNeeded: (record) => checkConnection(services, record),
    run: (record) => resendSpec(services, record),
  });
  if (count !== undefined) services.metrics.record("PendingDeliveries", count);
}

/** Every agent answers a spec with a report, which marks a connected device as online again. */
export async function sweepConnectionChecks(services: Services, hasTime: () => boolean): Promise<void> {
  await runDue(services, hasTime, {
    name: "checks",
    range: ranges.connectionChecks,
    isNeeded: async (record) => (await checkConnection(services, record)) && !isOnline(record),
    run: (record) => resendSpec(services, record),
  });
}

/** Only a shard's own worker writes its devices, so a retry is a recompute request. */
export async function sweepReconcileRetries(services: Services, hasTime: () => boolean): Promise<void> {
  await runDue(services, hasTime, {
    name: "retries",
    range: ranges.reconcileRetries,
    isNeeded: async ({ failure }) => failure !== undefined,
    async run({ device: { name } }) {
      await services.store.table.update(keys.recomputeRequest(name), (request) => request ?? {});
      await services.queue.enqueue([shardFor(name)]);
    },
  });
}
