import pLimit from "p-limit";
import { backoff } from "../../core/util/backoff.ts";
import { isOnline } from "../../core/views/device-view.ts";
import { checkConnection } from "../ingest/presence.ts";
import { sendTarget } from "../messaging/send.ts";
import type { Services } from "../services.ts";
import { readDevice, type StoredRecord } from "../store/devices.ts";
import { deviceNameFromKey, ranges, shards } from "../store/keys.ts";
import type { ConnectionCheck, PendingDelivery } from "../store/shard-items.ts";
import { type Item, type Range, WriteConflictError } from "../store/table.ts";
import { firstResendMs } from "./deliver.ts";

const longestResendMs = 3_600_000;

/** Every agent answers a target with a report, so this also recovers a lost report and a wrong online status. */
async function resend(
  services: Services,
  item: Item<PendingDelivery | ConnectionCheck>,
  record: StoredRecord,
): Promise<void> {
  const { key, body, etag } = item;
  const resends = body.resends + 1;
  const dueAt = services.now() + backoff(resends + 1, firstResendMs, longestResendMs);
  await services.store.table.putIfMatch(
    key,
    { ...body, resends, dueAt },
    etag,
    "revision" in body ? body.revision : undefined,
  );
  await sendTarget(services, record.device, record.target);
}

/** Returns how many items there are, due or not. `isSettled` is asked only about a device that is connected. */
async function sweepDue(
  services: Services,
  rangeOf: (shard: number) => Range,
  hasTime: () => boolean,
  isSettled: (record: StoredRecord) => boolean,
): Promise<number> {
  const { table } = services.store;
  const items = (
    await Promise.all(shards.map((shard) => table.all<PendingDelivery | ConnectionCheck>(rangeOf(shard))))
  ).flat();
  const due = items.filter(({ body }) => body.dueAt <= services.now());
  await pLimit(16).map(due, async (item) => {
    if (!hasTime()) return;
    try {
      const record = await readDevice(services.store, deviceNameFromKey(item.key));
      // A device asks for its target when it connects, so nothing needs to be kept for it until then.
      const isDone = !(await checkConnection(services, record)) || isSettled(record);
      await (isDone ? table.delete(item) : resend(services, item, record));
    } catch (error) {
      if (!(error instanceof WriteConflictError))
        services.log.error("could not resend a target", { key: item.key, error });
    }
  });
  return items.length;
}

export async function sweepDeliveries(services: Services, hasTime: () => boolean): Promise<void> {
  services.metrics.record("PendingDeliveries", await sweepDue(services, ranges.open, hasTime, () => false));
}

export async function sweepConnectionChecks(services: Services, hasTime: () => boolean): Promise<void> {
  await sweepDue(services, ranges.connectionChecks, hasTime, isOnline);
}
