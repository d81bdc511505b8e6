import pLimit from "p-limit";
import * as z from "zod";
import type { Page } from "../../core/api/schemas.ts";
import type { Catalog } from "../../core/catalog/catalog.ts";
import { type DeviceRecord, isDamaged } from "../../core/status/device-record.ts";
import { sinceEnrollment } from "../../core/status/device-status.ts";
import {
  applyChange,
  type DeviceState,
  type PreparedChange,
  stateAfterDeletion,
} from "../../core/target/apply-change.ts";
import { errorMessage, ValidationError } from "../../core/util/errors.ts";
import { decode } from "../../core/util/json.ts";
import { type Head, loadPreparedChanges, readChanges, readHead, readMissedChanges } from "./changes.ts";
import type { StoredRecord } from "./device-record.ts";
import { readDevice, readShardPage, type Selection } from "./devices.ts";
import { keys, shardFor, shards } from "./keys.ts";
import type { Store } from "./store.ts";

/** Half of Lambda's limit on a response, because the reply is escaped once more on its way. */
export const maxReplyBytes = 3_000_000;

/** A page token. For each shard it has the last device that was returned, or null if the shard is finished. */
const PageToken = z.array(z.string().nullable()).length(shards.length);

export async function readPositions(store: Store): Promise<{ head: Head; cursors: number[] }> {
  const [head, ...cursors] = await Promise.all([
    readHead(store),
    ...shards.map((shard) => store.table.get(keys.cursor(shard))),
  ]);
  return { head, cursors: cursors.map((item) => item?.body.change ?? 0) };
}

/** Runs a pure function of one device. If it throws, the device's own data is to blame, and `recover` gets the error. */
function isolated<T>(record: DeviceRecord, task: (record: DeviceRecord) => T, recover: (record: DeviceRecord) => T): T {
  try {
    return task(record);
  } catch (error) {
    // The declaration is the only part of a device that is evaluated, so it is left out of the second attempt.
    const device = { ...record.device, declaration: undefined };
    return recover({ ...record, device, error: { reason: "ComputeFailed", message: errorMessage(error) } });
  }
}

/**
 * A read of the fleet as of the latest change. Changes that `reconcile` has not stored yet are applied while reading,
 * so a command sees the effect of the previous one however far behind the queue is.
 */
export class Fleet {
  private constructor(
    private readonly store: Store,
    readonly head: Head,
    readonly catalog: Catalog,
    private readonly cursors: readonly number[],
    private readonly unreconciled: readonly PreparedChange[],
  ) {}

  static async read(store: Store): Promise<Fleet> {
    const { head, cursors } = await readPositions(store);
    const changes = await readChanges(store, head, Math.min(...cursors), head.change.number);
    return new Fleet(
      store,
      head,
      await store.catalogs.at(head.change.index),
      cursors,
      await loadPreparedChanges(store, changes),
    );
  }

  /** When the oldest change was committed that some shard has yet to finish. */
  get oldestUnreconciledAt(): number | undefined {
    return this.unreconciled[0]?.at;
  }

  hasReconciled(change: number): boolean {
    return this.cursors.every((cursor) => cursor >= change);
  }

  async #upToDate(stored: StoredRecord): Promise<DeviceRecord> {
    const { name } = stored.device;
    const cursor = this.cursors[shardFor(name)] ?? 0;
    const missed = isDamaged(stored) ? [] : await readMissedChanges(this.store, this.head, stored, cursor);
    const changes = [...missed, ...this.unreconciled.filter(({ change }) => change > cursor)];
    const withChanges = (record: DeviceRecord): DeviceRecord => ({
      ...record,
      ...changes.reduce<DeviceState>((state, change) => applyChange(state, change), record),
    });
    // The only change that can be applied to a device with unusable data is its deletion.
    const withDeletion = (record: DeviceRecord): DeviceRecord => {
      const deleted = stateAfterDeletion(name, changes);
      return deleted ? withChanges({ ...deleted, status: record.status }) : record;
    };
    const record = isDamaged(stored) ? withDeletion(stored) : isolated(stored, withChanges, withDeletion);
    return { ...record, status: sinceEnrollment(record.status, record.device.enrollment) };
  }

  async device(name: string): Promise<DeviceRecord> {
    return this.#upToDate(await readDevice(this.store, name));
  }

  devices(names: readonly string[]): Promise<DeviceRecord[]> {
    return pLimit(32).map(names, (name) => this.device(name));
  }

  /** Returns one page of the rows that `view` makes from each device. `view` is also given deleted devices. */
  async page<T>(selection: Selection, page: string | undefined, view: (record: DeviceRecord) => T[]): Promise<Page<T>> {
    const positions = page === undefined ? shards.map(() => "") : decode(PageToken, page);
    if (!positions) throw new ValidationError("page: must be the `next` of an earlier reply");
    const notYetStored = selection.only ? [] : this.unreconciled.flatMap(({ edits }) => [...edits.keys()]);
    const wanted = { ...selection, names: [...selection.names, ...notYetStored] };
    const pages = await Promise.all(
      positions.map((after, shard) => (after === null ? undefined : readShardPage(this.store, shard, wanted, after))),
    );

    const items: T[] = [];
    let bytes = 0;
    for (const [shard, read] of pages.entries()) {
      if (!read) continue;
      for (const record of read.records) {
        const rows = isolated(await this.#upToDate(record), view, view);
        bytes += Buffer.byteLength(JSON.stringify(rows));
        if (bytes > maxReplyBytes && items.length > 0) return { items, next: JSON.stringify(positions) };
        items.push(...rows);
        positions[shard] = record.device.name;
      }
      positions[shard] = read.next ?? null;
    }
    return { items, next: positions.every((position) => position === null) ? undefined : JSON.stringify(positions) };
  }

  /** Reads page after page, until there are no more or `isEnough` accepts the rows so far. */
  async collect<T>(
    selection: Selection,
    view: (record: DeviceRecord) => T[],
    isEnough?: (rows: T[]) => boolean,
  ): Promise<T[]> {
    const rows: T[] = [];
    let page: string | undefined;
    do {
      const { items, next } = await this.page(selection, page, view);
      for (const item of items) rows.push(item);
      page = next;
    } while (page !== undefined && !isEnough?.(rows));
    return rows;
  }
}
