import { LRUCache } from "lru-cache";
import type { Rollout } from "../../core/catalog/rollout-state.ts";
import { listProperties } from "../../core/constraint/term-check.ts";
import { isConstraint, type RolloutPolicy } from "../../core/documents/deployment/rollout-policy.ts";
import type { OperationStatus } from "../../core/rollout/operation-stage.ts";
import { memoize, own } from "../../core/util/records.ts";
import type { BoardEntry, BoardProgress, StoredBoardShard } from "../store/items.ts";
import { keys, ranges } from "../store/keys.ts";
import type { Store } from "../store/store.ts";

/** `stale` are the devices that have to be read again. `seen` are the stamps of the recent activity that has been counted. */
export type BoardShard = { entries: Map<string, BoardEntry>; stale: Set<string>; seen: string[] };

const cache = memoize(
  (_: Store) =>
    new LRUCache<string, StoredBoardShard>({ maxSize: 400_000, sizeCalculation: ({ entries }) => entries.length + 1 }),
);

export const rolloutBoardId = (key: string, { id }: Rollout): string => `${id}#${key}`;

/** Returns a function that reduces a status to what a board keeps of it. */
export function entryMaker({
  waves = [],
  maxUnavailable = {},
}: RolloutPolicy): (status: OperationStatus) => BoardEntry {
  const used = [...waves.filter(isConstraint).map(String).flatMap(listProperties), ...Object.keys(maxUnavailable)];
  return ({ request: _, lastFailure: __, properties, ...entry }) => {
    const kept = used.flatMap((key) => (own(properties, key) === undefined ? [] : [[key, properties[key]]]));
    return { ...entry, properties: Object.fromEntries(kept) };
  };
}

export function toBoardShard({ entries, stale }: Omit<StoredBoardShard, "seen">, seen: string[] = []): BoardShard {
  return { entries: new Map(entries.map((entry) => [entry.device, entry])), stale: new Set(stale), seen };
}

export const emptyShard = (): BoardShard => ({ entries: new Map(), stale: new Set(), seen: [] });

/**
 * Returns undefined if the item is missing or damaged. `replaced` is set if the item is no longer the one with `etag`,
 * because a run has written it and then died, or lost the race to save the head. That run may have been ahead or behind.
 */
export async function readBoardShard(
  store: Store,
  id: string,
  shard: number,
  etag: string,
): Promise<{ board: BoardShard; replaced?: BoardProgress & { etag: string } } | undefined> {
  const item = cache(store).has(etag) ? undefined : await store.table.get(keys.boardShard(id, shard));
  if (item?.body) cache(store).set(item.etag, item.body);
  const stored = item ? item.body : cache(store).get(etag);
  if (!stored) return undefined;
  const board = toBoardShard(stored, stored.seen);
  if (!item || item.etag === etag) return { board };
  return stored.progress && { board, replaced: { ...stored.progress, etag: item.etag } };
}

/** Returns the item's etag. */
export async function writeBoardShard(
  store: Store,
  id: string,
  shard: number,
  { entries, stale, seen }: BoardShard,
  progress: BoardProgress,
): Promise<string> {
  const stored = { entries: [...entries.values()], stale: [...stale], seen, progress };
  const etag = await store.table.put(keys.boardShard(id, shard), stored);
  cache(store).set(etag, stored);
  return etag;
}

/** Deletes the boards of the rollouts and operations that have ended. `upTo` is the change as of which `active` is known. */
export async function deleteOtherBoards({ table }: Store, active: readonly string[], upTo: number): Promise<void> {
  for (const head of await table.allRaw(ranges.boards)) {
    if (active.includes(head.key.sk) || Number.parseInt(head.key.sk, 10) > upTo) continue;
    for (const shard of await table.allRaw(ranges.boardShards(head.key.sk))) await table.deleteWhole(shard);
    await table.deleteWhole(head);
  }
}
