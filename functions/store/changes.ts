import type { Catalog } from "../../core/catalog/catalog.ts";
import type { Change } from "../../core/catalog/change.ts";
import { type PreparedChange, toPreparedChange } from "../../core/target/apply-change.ts";
import { emptyIndex } from "./catalogs.ts";
import { keys, ranges } from "./keys.ts";
import type { Store } from "./store.ts";
import type { Item } from "./table.ts";

/** The head item is the latest change itself, so that one write both records and commits it. */
export type Head = { change: Change; etag?: string };

const beginning: Change = {
  number: 0,
  id: "",
  at: 0,
  by: "",
  index: emptyIndex,
  deployments: [],
  devices: [],
  scope: [],
};

export function toHead(item: Item<Change> | undefined): Head {
  return { change: item?.body ?? beginning, etag: item?.etag };
}

export async function readHead({ table }: Store): Promise<Head> {
  return toHead(await table.get<Change>(keys.head));
}

/** Makes `change` the head, unless someone else has moved it. The old head is filed under its number first. */
export async function advanceHead({ table }: Store, head: Head, change: Change): Promise<boolean> {
  if (head.etag) await table.put(keys.change(head.change.number), head.change);
  return (await table.putIfMatch(keys.head, change, head.etag)) !== undefined;
}

/** The changes after `after`, up to and with `last`. */
export async function readChanges({ table }: Store, head: Head, after: number, last: number): Promise<Change[]> {
  const lastFiled = Math.min(last, head.change.number - 1);
  const filed = after < lastFiled ? await table.all<Change>(ranges.changes(after + 1, lastFiled)) : [];
  const changes = filed.map(({ body }) => body);
  if (after < head.change.number && last >= head.change.number) changes.push(head.change);
  if (changes.length < Math.min(last, head.change.number) - after) {
    throw new Error(`the table lacks some of changes ${after + 1} to ${last}`);
  }
  return changes;
}

export function loadPreparedChanges({ catalogs }: Store, changes: readonly Change[]): Promise<PreparedChange[]> {
  return Promise.all(changes.map(async (change) => toPreparedChange(change, await catalogs.at(change.index))));
}

export async function catalogAt(store: Store, head: Head, number: number): Promise<Catalog> {
  const [change] = number > 0 ? await readChanges(store, head, number - 1, number) : [];
  return store.catalogs.at(change?.index ?? emptyIndex);
}
