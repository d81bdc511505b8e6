import pLimit from "p-limit";
import * as z from "zod";
import type { Page } from "../../core/api/schemas.ts";
import type { Catalog } from "../../core/catalog/catalog.ts";
import type { Change } from "../../core/catalog/change.ts";
import { sinceEnrollment } from "../../core/status/device-status.ts";
import { applyChange, type PreparedChange } from "../../core/target/apply-change.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { decode } from "../../core/util/json.ts";
import type { DeviceRecord } from "../../core/views/device-view.ts";
import { type Head, loadPreparedChanges, readChanges, toHead } from "./changes.ts";
import { readDevice, readShardPage, type Selection } from "./devices.ts";
import { keys, shardFor, shards } from "./keys.ts";
import type { Cursor } from "./shard-items.ts";
import type { Store } from "./store.ts";
import type { Item } from "./table.ts";

/** Half of what a Lambda may answer with, as the reply is escaped once more on its way. */
export const replyBytes = 3_000_000;

/** For each shard the last device given out, or null once it is finished. */
const Places = z.array(z.string().nullable()).length(shards.length);

export async function readPositions({ table }: Store): Promise<{ head: Head; cursors: number[] }> {
  const [head, ...cursors] = await table.getMany([keys.head, ...shards.map(keys.cursor)]);
  return {
    head: toHead(head as Item<Change> | undefined),
    cursors: cursors.map((item) => (item as Item<Cursor> | undefined)?.body.change ?? 0),
  };
}

/**
 * The fleet as of the head. Changes that `reconcile` has yet to store are folded in on reading, by the same function,
 * so a command sees the effect of the one before it however far behind the queue is.
 */
export class Fleet {
  private constructor(
    private readonly store: Store,
    readonly head: Head,
    readonly catalog: Catalog,
    private readonly cursors: readonly number[],
    private readonly pending: readonly PreparedChange[],
  ) {}

  static async read(store: Store): Promise<Fleet> {
    const { head, cursors } = await readPositions(store);
    const pending = await loadPreparedChanges(
      store,
      await readChanges(store, head, Math.min(...cursors), head.change.number),
    );
    return new Fleet(store, head, await store.catalogs.at(head.change.index), cursors, pending);
  }

  hasReconciled(change: number): boolean {
    return this.cursors.every((cursor) => cursor >= change);
  }

  #upToDate(record: DeviceRecord): DeviceRecord {
    const cursor = this.cursors[shardFor(record.device.name)] ?? 0;
    const steps = this.pending.filter(({ change }) => change > cursor);
    const state = steps.reduce(applyChange, record);
    return { ...state, status: sinceEnrollment(record.status, state.device.enrollment) };
  }

  async device(name: string): Promise<DeviceRecord> {
    return this.#upToDate(await readDevice(this.store, name));
  }

  devices(names: readonly string[]): Promise<DeviceRecord[]> {
    return pLimit(32).map(names, (name) => this.device(name));
  }

  /** One page of whatever `view` makes of each device. It is shown those that are `gone` too. */
  async page<T>(selection: Selection, page: string | undefined, view: (record: DeviceRecord) => T[]): Promise<Page<T>> {
    const places = page === undefined ? shards.map(() => "") : decode(Places, page);
    if (!places) throw new ValidationError("page: must be the `next` of an earlier reply");
    const unstored = selection.only ? [] : this.pending.flatMap(({ edits }) => [...edits.keys()]);
    const wanted = { ...selection, names: [...selection.names, ...unstored] };
    const pages = await Promise.all(
      places.map((after, shard) => (after === null ? undefined : readShardPage(this.store, shard, wanted, after))),
    );

    const items: T[] = [];
    let bytes = 0;
    for (const [shard, read] of pages.entries()) {
      if (!read) continue;
      for (const record of read.records) {
        const rows = view(this.#upToDate(record));
        bytes += Buffer.byteLength(JSON.stringify(rows));
        if (bytes > replyBytes && items.length > 0) return { items, next: JSON.stringify(places) };
        items.push(...rows);
        places[shard] = record.device.name;
      }
      places[shard] = read.next ?? null;
    }
    return { items, next: places.every((place) => place === null) ? undefined : JSON.stringify(places) };
  }
}
