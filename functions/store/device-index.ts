/**
 * Finds the devices that match a constraint, without reading their records. Each shard has two indexes for that:
 *
 * - A row for each device, with its properties. Any constraint can be tested on these.
 * - For each selector in the catalog, a list of the devices that match it. It may have devices that no longer do.
 *
 * `reconcile` updates both before it moves its cursor. They are in the table itself and not in a secondary index, because
 * a device matches many selectors, and because a change must not miss a device that an index lists late.
 */
import pLimit from "p-limit";
import type { Catalog } from "../../core/catalog/catalog.ts";
import { allProperties, type Device } from "../../core/catalog/device.ts";
import { listSelectors, matchingSelectors } from "../../core/catalog/reach.ts";
import { Properties } from "../../core/constraint/values.ts";
import { sameValue } from "../../core/util/digest.ts";
import { decode } from "../../core/util/json.ts";
import { sortedUnique } from "../../core/util/records.ts";
import { deviceNameFromKey, keys, ranges } from "./keys.ts";
import type { Store } from "./store.ts";

export type ShardIndex = {
  /** The selectors whose rows are complete. It is undefined while the shard has no index. */
  selectors?: ReadonlySet<string>;
  mayBeStale?: boolean;
  /** Is shown the properties of every device, whether it matches or not. */
  observe?(name: string, properties: Properties): void;
};

/** `names` has every match after the start, up to and including `upTo`, or up to the end of the shard. */
export type Matches = { names: string[]; upTo?: string };

const rowsPerPage = 200;

export async function readPropertyRows(
  { table }: Store,
  shard: number,
  after: string,
  mayBeStale?: boolean,
): Promise<{ rows: { name: string; properties: Properties | undefined }[]; upTo?: string }> {
  const range = { ...ranges.properties(shard), mayBeStale };
  const { items, last } = await table.rawPage(range, rowsPerPage, after ? keys.properties(after).sk : undefined);
  const rows = items.map(({ key, text = "" }) => ({
    name: deviceNameFromKey(key),
    properties: decode(Properties, text),
  }));
  return { rows, upTo: last === undefined ? undefined : rows.at(-1)?.name };
}

/** It may stop once it has the first `enough` matches. */
export async function findMatches(
  store: Store,
  shard: number,
  where: readonly string[],
  after: string,
  enough: number,
  { selectors, mayBeStale, observe }: ShardIndex,
): Promise<Matches> {
  const isIndexed = !observe && where.every((selector) => selectors?.has(selector));
  const lists = isIndexed
    ? await Promise.all(where.map((selector) => store.table.get(keys.members(shard, selector))))
    : undefined;
  if (lists?.every((list) => list?.body !== null))
    return { names: lists.flatMap((list) => list?.body?.names.filter((name) => name > after).slice(0, enough) ?? []) };
  const { rows, upTo } = await readPropertyRows(store, shard, after, mayBeStale);
  for (const { name, properties } of rows) if (properties) observe?.(name, properties);
  const matching = rows.filter(({ properties }) => !properties || matchingSelectors(where, properties).length > 0);
  return { names: matching.map(({ name }) => name), upTo };
}

/**
 * Orders the writes to an index, so that a worker that has fallen behind cannot undo a later one's work. Each version of
 * a device's facts ranks between the change at which it was indexed and the next.
 */
const rankOf = (change: number, factsVersion: number): number => change + factsVersion / (factsVersion + 1);

type ListEdit = { name: string; isMatch: boolean; rank: number };

/** Collects what a batch of changes does to a shard's indexes. */
export class IndexUpdate {
  /**
   * The selectors whose lists are complete at the start of the batch. Unlike other readers, `reconcile` still trusts the
   * list of a selector that the batch only drops, because it deletes that list after its last use.
   */
  readonly listed: ReadonlySet<string>;
  /** For each selector, the devices that now match it and those that no longer do. */
  readonly #edits = new Map<string, Map<string, ListEdit>>();
  readonly #selectors: { all: ReadonlySet<string>; added: string[]; dropped: string[] };

  /** `change` is the batch's last. `catalogs` are the one before the batch, and then that of each change. */
  constructor(
    private readonly store: Store,
    private readonly shard: number,
    private readonly change: number,
    catalogs: readonly [Catalog, ...Catalog[]],
  ) {
    // A selector that leaves and returns counts as new, because an attempt with a shorter batch may have dropped its list.
    const introduced = new Set<string>();
    const before = listSelectors(catalogs[0]);
    let all = before;
    for (const next of catalogs.map(listSelectors)) {
      for (const selector of next) if (!all.has(selector)) introduced.add(selector);
      all = next;
    }
    this.listed = new Set([...before].filter((one) => !introduced.has(one)));
    this.#selectors = {
      all,
      added: [...introduced].filter((one) => all.has(one)),
      dropped: [...this.listed, ...introduced].filter((one) => !all.has(one)),
    };
  }

  /**
   * Call this before the device is written. `isUncertain` says that the indexes may not match `before`, as on a retry.
   * `factsVersion` is given for a recompute request.
   */
  async note(before: Device, after: Device, isUncertain: boolean, factsVersion = 0): Promise<void> {
    const { table } = this.store;
    const { all, added } = this.#selectors;
    const isSame = before === after && !isUncertain;
    if (isSame && added.length === 0) return;
    const [old, next] = [before, after].map((device) =>
      device.phase === "deleted" ? undefined : allProperties(device),
    );
    const matched = old && !isSame ? matchingSelectors(all, old) : [];
    const matching = next ? matchingSelectors(isSame ? added : all, next) : [];
    const joined = matching.filter(
      (selector) => isUncertain || !matched.includes(selector) || added.includes(selector),
    );
    const [name, rank] = [after.name, rankOf(this.change, factsVersion)];
    for (const selector of [...joined, ...matched.filter((one) => !matching.includes(one))]) {
      const edit = { name, isMatch: matching.includes(selector), rank };
      this.#edits.set(selector, (this.#edits.get(selector) ?? new Map()).set(name, edit));
    }
    if (isSame || (sameValue(old, next) && !isUncertain)) return;
    const key = keys.properties(name);
    await (next ? table.putUnlessNewer(key, next, rank) : table.deleteUpTo(key, rank));
  }

  /** Writes each list that has changed, once. A damaged list stays as it is, and the property rows take its place. */
  async flush(): Promise<void> {
    const edits = [...this.#edits];
    this.#edits.clear();
    await pLimit(8).map(edits, ([selector, byName]) =>
      this.store.table.update(keys.members(this.shard, selector), (list) => {
        if (list === null) return list;
        const { upTo = 0, names = [] } = list ?? {};
        const leaves = (edit: ListEdit | undefined): boolean => edit?.isMatch === false && edit.rank >= upTo;
        const joins = [...byName.values()].filter(({ isMatch }) => isMatch);
        const kept = names.filter((name) => !leaves(byName.get(name)));
        const next = sortedUnique([...kept, ...joins.map(({ name }) => name)]);
        // A device that is listed already still raises the rank, or a worker that has fallen behind could remove it.
        const rank = joins.reduce((highest, join) => Math.max(highest, join.rank), upTo);
        return sameValue(next, names) && rank === upTo ? list : { upTo: Math.max(rank, this.change), names: next };
      }),
    );
  }

  /** Call this at the end of the batch. */
  async dropUnusedLists(): Promise<void> {
    await pLimit(8).map(this.#selectors.dropped, async (selector) => {
      const list = await this.store.table.get(keys.members(this.shard, selector));
      if (list && (list.body?.upTo ?? 0) <= this.change) await this.store.table.delete(list);
    });
  }
}
