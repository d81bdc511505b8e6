import { type Device, unknownDevice } from "../../core/catalog/device.ts";
import type { StoredStatus } from "../../core/status/device-status.ts";
import { initialTargetState } from "../../core/target/apply-change.ts";
import { sortedUnique } from "../../core/util/records.ts";
import type { DeviceRecord } from "../../core/views/device-view.ts";
import { type DevicePart, deviceNameFromKey, keys, ranges, shardFor } from "./keys.ts";
import type { Store } from "./store.ts";
import { fromStored, type StoredTarget } from "./stored-target.ts";
import type { Item } from "./table.ts";

export type StoredDevice = Device & { change: number };

/** A device as the table has it, with the tags that a write must name. One without items reads as `gone`. */
export type StoredRecord = DeviceRecord & { etags: Partial<Record<DevicePart, string>> };

const devicesPerPage = 100;
const namedPerPage = 16;

async function recordsOf(
  store: Store,
  names: readonly string[],
  items: readonly Item<unknown>[],
): Promise<StoredRecord[]> {
  const bySortKey = new Map(items.map((item) => [item.key.sk, item]));
  const parts = names.map((name) => {
    const part = <T>(kind: DevicePart): Item<T> | undefined =>
      bySortKey.get(keys.part(name, kind).sk) as Item<T> | undefined;
    return {
      name,
      device: part<StoredDevice>("device"),
      target: part<StoredTarget>("target"),
      status: part<StoredStatus>("status"),
    };
  });
  const revisionDigests = parts.flatMap(
    ({ target }) => target?.body.placements.map(({ revisionDigest }) => revisionDigest) ?? [],
  );
  const revisions = await store.catalogs.revisions(revisionDigests);
  return parts.map(({ name, device, target, status }) => {
    const { change: deviceAt, ...fields } = device?.body ?? { ...unknownDevice(name), change: 0 };
    return {
      device: fields,
      deviceAt,
      target: target ? fromStored(target.body, revisions) : initialTargetState,
      targetAt: target?.body.change ?? 0,
      status: status?.body ?? {},
      etags: { device: device?.etag, target: target?.etag, status: status?.etag },
    };
  });
}

/** A query, and not a batch: it reads the device before its target, the reverse of the order they are written in. */
export async function readDevice(store: Store, name: string): Promise<StoredRecord> {
  const [record] = await recordsOf(store, [name], await store.table.all(ranges.device(name)));
  return record as StoredRecord;
}

/** Which devices to read: only the named ones, or all that are stored and also the named ones. */
export type Selection = { names: readonly string[]; only: boolean };

/** The next of a shard's devices by name. `next` is the following page's `after`. */
export async function readShardPage(
  store: Store,
  shard: number,
  selection: Selection,
  after: string,
): Promise<{ records: StoredRecord[]; next?: string }> {
  const named = sortedUnique(selection.names.filter((name) => name > after && shardFor(name) === shard));
  if (selection.only) {
    const names = named.slice(0, namedPerPage);
    const records = await Promise.all(names.map((name) => readDevice(store, name)));
    return { records, next: named.length > names.length ? names.at(-1) : undefined };
  }

  const range = ranges.devicesAfter(shard, after);
  const items: Item<unknown>[] = [];
  let last: string | undefined;
  let stored: string[];
  do {
    const page = await store.table.page(range, 3 * devicesPerPage, last);
    items.push(...page.items);
    last = page.last;
    // A page may end between the items of a device, so its last device is left to the next.
    stored = sortedUnique(items.map(({ key }) => deviceNameFromKey(key))).slice(0, last === undefined ? undefined : -1);
  } while (last !== undefined && stored.length === 0);
  const next = last === undefined ? undefined : stored.at(-1);
  const names = sortedUnique([...stored, ...named.filter((name) => next === undefined || name <= next)]);
  return { records: await recordsOf(store, names, items), next };
}

/** Applies `change` to the status that was read, or to a later one if another writer got there first. */
export async function updateStatus(
  { table }: Store,
  record: StoredRecord,
  change: (status: StoredStatus) => StoredStatus,
): Promise<StoredStatus> {
  const key = keys.part(record.device.name, "status");
  const status = change(record.status);
  if (status === record.status || (await table.putIfMatch(key, status, record.etags.status))) return status;
  return table.update<StoredStatus>(key, (current) => change(current ?? {}));
}
