import type { Change } from "../../core/catalog/change.ts";
import { unknownDevice } from "../../core/catalog/device.ts";
import { isNoOp, type PendingChange, type Snapshot } from "../../core/change/pending-change.ts";
import { ConflictError } from "../../core/util/errors.ts";
import { retry } from "../../core/util/retry.ts";
import type { Services } from "../services.ts";
import { advanceHead, readChanges } from "../store/changes.ts";
import { Fleet } from "../store/fleet.ts";
import { keys, shards } from "../store/keys.ts";
import { WriteConflictError } from "../store/table.ts";

export type CommitRequest = {
  id: string;
  /** A change from before the act was first tried. Left out where drafting it again would find nothing to do. */
  after?: number;
  /** It was checked against `after`, and must be committed onto nothing else. */
  exactly?: boolean;
  by: string;
  /** The devices that `draft` looks at. */
  devices: readonly string[];
  pending(snapshot: Snapshot, fleet: Fleet): PendingChange | Promise<PendingChange>;
};

/** With nothing to store, `change` is the current one. */
export type Committed = { change: Change; stored: boolean };

const giveUpAfterMs = 20_000;
const furthestRepeat = 1000;

export async function readSnapshot(fleet: Fleet, names: readonly string[], now: number): Promise<Snapshot> {
  const records = new Map((await fleet.devices(names)).map((record) => [record.device.name, record]));
  return {
    catalog: fleet.catalog,
    device: (name) => records.get(name)?.device ?? unknownDevice(name),
    placements: (name) => records.get(name)?.target.placements ?? [],
    head: fleet.head.change.number,
    now,
  };
}

function commitWithRetries({ store, now }: Services, request: CommitRequest): Promise<Committed> {
  let searched = request.after;
  const attempt = async (): Promise<Committed> => {
    const fleet = await Fleet.read(store);
    const { head } = fleet;
    const latest = head.change.number;
    const since = await readChanges(store, head, Math.max(searched ?? latest, latest - furthestRepeat), latest);
    const earlierTry = since.find(({ id }) => id === request.id);
    if (earlierTry) return { change: earlierTry, stored: true };
    searched = latest;

    if (request.exactly && latest !== request.after)
      throw new ConflictError("other changes keep coming between the check and the commit");
    const pending = await request.pending(await readSnapshot(fleet, request.devices, now()), fleet);
    if (isNoOp(pending)) return { change: head.change, stored: false };
    const { catalog: _, ...edits } = pending;
    const index = await store.catalogs.store(pending);
    const change = { number: latest + 1, id: request.id, at: now(), by: request.by, index, ...edits };
    if (await advanceHead(store, head, change)) return { change, stored: true };
    throw new WriteConflictError(keys.head);
  };
  const retryIf = (error: Error): boolean => error instanceof WriteConflictError;
  return retry(attempt, { timeoutMs: giveUpAfterMs, minDelayMs: 10, maxDelayMs: 500, retryIf });
}

/** Drafts the act against the head and commits it, again and again if others get there first. */
export async function commit(services: Services, request: CommitRequest): Promise<Committed> {
  const committed = await commitWithRetries(services, request);
  if (committed.stored) {
    // The change stands either way, and `sweep` finds a shard that was not told.
    await services.queue.enqueue(shards).catch((error) => services.log.warn("could not queue a change", { error }));
  }
  return committed;
}
