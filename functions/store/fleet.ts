import pLimit from "p-limit";
import * as z from "zod";
import type { Page } from "../../core/api.ts";
import type { Change } from "../../core/change/change.ts";
import { foldStep, type Step } from "../../core/change/fold.ts";
import { Refusal } from "../../core/errors.ts";
import { sinceEnrolment } from "../../core/fleet/status.ts";
import type { DeviceRecord } from "../../core/fleet/views.ts";
import { decode } from "../../core/json.ts";
import type { Catalog } from "../../core/target/catalog.ts";
import { type Head, headOf, readChanges, stepsOf } from "./changes.ts";
import { readDevice, readShardPage, type Selection } from "./devices.ts";
import { keys, shardOf, shards } from "./keys.ts";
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
    head: headOf(head as Item<Change> | undefined),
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
    private readonly pending: readonly Step[],
  ) {}

  static async read(store: Store): Promise<Fleet> {
    const { head, cursors } = await readPositions(store);
    const pending = await stepsOf(store, await readChanges(store, head, Math.min(...cursors), head.change.number));
    return new Fleet(store, head, await store.catalogs.at(head.change.index), cursors, pending);
  }

  hasReconciled(change: number): boolean {
    return this.cursors.every((cursor) => cursor >= change);
  }

  #upToDate(record: DeviceRecord): DeviceRecord {
    const cursor = this.cursors[shardOf(record.device.name)] ?? 0;
    const steps = this.pending.filter(({ change }) => change > cursor);
    const state = steps.reduce(foldStep, record);
    return { ...state, status: sinceEnrolment(record.status, state.device.enrolment) };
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
    if (!places) throw new Refusal("page: must be the `next` of an earlier reply");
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
