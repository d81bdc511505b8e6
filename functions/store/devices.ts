import type { StoredStatus } from "../../core/status/device-status.ts";
import { groupBy, sortedUnique } from "../../core/util/records.ts";
import { parseRecord, type StoredRecord } from "./device-record.ts";
import type { RawItem } from "./item-kind.ts";
import { deviceNameFromKey, keys, ranges, shardFor } from "./keys.ts";
import type { Store } from "./store.ts";

const devicesPerPage = 100;
const namedDevicesPerPage = 16;

/** A query reads the device before its target, which is the reverse of the order in which they are written. */
export async function readDevice(store: Store, name: string): Promise<StoredRecord> {
  return parseRecord(store, name, await store.table.allRaw(ranges.device(name)));
}

/** Selects either `only` the named devices, or every stored device and the named ones too. */
export type Selection = { names: readonly string[]; only: boolean };

export const allDevices: Selection = { names: [], only: false };

export function selectDevices(names: readonly string[] | undefined): Selection {
  return names ? { names, only: true } : allDevices;
}

/** Reads the shard's next devices in order of name. `next` is the `after` of the following page. */
export async function readShardPage(
  store: Store,
  shard: number,
  selection: Selection,
  after: string,
): Promise<{ records: StoredRecord[]; next?: string }> {
  const named = sortedUnique(selection.names.filter((name) => name > after && shardFor(name) === shard));
  if (selection.only) {
    const names = named.slice(0, namedDevicesPerPage);
    const records = await Promise.all(names.map((name) => readDevice(store, name)));
    return { records, next: named.length > names.length ? names.at(-1) : undefined };
  }

  const items: RawItem[] = [];
  let last: string | undefined;
  let stored: string[];
  do {
    const page = await store.table.rawPage(ranges.devicesAfter(shard, after), 3 * devicesPerPage, last);
    items.push(...page.items);
    last = page.last;
    // A page may end between the items of one device, so its last device is left for the next page.
    stored = sortedUnique(items.map(({ key }) => deviceNameFromKey(key))).slice(0, last === undefined ? undefined : -1);
  } while (last !== undefined && stored.length === 0);
  const next = last === undefined ? undefined : stored.at(-1);
  const names = sortedUnique([...stored, ...named.filter((name) => next === undefined || name <= next)]);
  const byDevice = groupBy(items, ({ key }) => deviceNameFromKey(key));
  return { records: await Promise.all(names.map((name) => parseRecord(store, name, byDevice.get(name) ?? []))), next };
}

/** Applies `modify` to the status that was read or, if another writer has changed it since, to the current one. */
export async function updateStatus(
  { table }: Store,
  record: StoredRecord,
  modify: (status: StoredStatus) => StoredStatus,
): Promise<StoredStatus> {
  if (record.newerStatus) throw record.newerStatus;
  const key = keys.status(record.device.name);
  const status = modify(record.status);
  if (status === record.status || (await table.putIfMatch(key, status, record.etags.status))) return status;
  return table.update(key, (current) => modify(current ?? {}));
}
