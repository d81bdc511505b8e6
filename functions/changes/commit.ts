import type { Change } from "../../core/catalog/change.ts";
import type { ChangeNote } from "../../core/catalog/change-note.ts";
import { unknownDevice } from "../../core/catalog/device.ts";
import { isNoOp, type PendingChange, reachOfPending, type Snapshot } from "../../core/change/pending-change.ts";
import { lacksSection } from "../../core/status/conditions.ts";
import { awaitsRemoval } from "../../core/status/deferral.ts";
import type { DeviceRecord } from "../../core/status/device-record.ts";
import { isDamaged } from "../../core/status/device-record.ts";
import { ConflictError } from "../../core/util/errors.ts";
import { retry } from "../../core/util/retry.ts";
import type { Services } from "../services.ts";
import { advanceHead, readRetainedChanges } from "../store/changes.ts";
import { Fleet } from "../store/fleet.ts";
import { keys, shards } from "../store/keys.ts";
import { WriteConflictError } from "../store/table.ts";

export type CommitRequest = {
  /** The idempotency key. */
  id: string;
  /** A change from before the first attempt. It may be left out if preparing again would find nothing to do. */
  after?: number;
  /** Commit only if `after` is still the latest change. */
  exactly?: boolean;
  by: string;
  note?: ChangeNote;
  /** The devices that `prepare` needs in its snapshot. */
  devices: readonly string[];
  prepare(snapshot: Snapshot, fleet: Fleet): PendingChange | Promise<PendingChange>;
};

/** If there was nothing to store, `change` is the latest one. */
export type Committed = { change: Change; stored: boolean };

/** A table that release 0.1.0 created has no retention until an operator sets one. */
const defaultRetentionMs = 365 * 86_400_000;

const giveUpAfterMs = 20_000;
/** How far back the log is searched for an earlier attempt with the same id. */
const idempotencyWindow = 1000;

export function toSnapshot(fleet: Fleet, read: readonly DeviceRecord[], now: number): Snapshot {
  const records = new Map(read.map((record) => [record.device.name, record]));
  return {
    catalog: fleet.catalog,
    device: (name) => records.get(name)?.device ?? unknownDevice(name),
    placements: (name) => records.get(name)?.target.placements ?? [],
    isDamaged: (name) => isDamaged(records.get(name) ?? {}),
    awaitsRemoval(name, workload) {
      const record = records.get(name);
      return record !== undefined && awaitsRemoval(record, workload);
    },
    lacks: (name, section) => lacksSection(records.get(name)?.status ?? {}, section),
    isStopped: (name, workload) =>
      records.get(name)?.status.report?.workloads.some((row) => row.name === workload && row.state === "stopped") ??
      false,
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
    const recent = await readRetainedChanges(
      store,
      head,
      Math.max(searched ?? latest, latest - idempotencyWindow),
      latest,
    );
    const earlierAttempt = recent.find(({ id }) => id === request.id);
    if (earlierAttempt) return { change: earlierAttempt, stored: true };
    searched = latest;

    if (request.exactly && latest !== request.after)
      throw new ConflictError("another change was committed between the plan and the commit");
    const pending = await request.prepare(toSnapshot(fleet, await fleet.devices(request.devices), now()), fleet);
    if (isNoOp(pending)) return { change: head.change, stored: false };
    const { catalog: _, ...edits } = pending;
    const number = latest + 1;
    const index = await store.catalogs.store(pending, head.change.index, number);
    const within = pending.scope === "all" ? reachOfPending(fleet.catalog, pending) : undefined;
    const change = { number, id: request.id, at: now(), by: request.by, ...request.note, index, ...edits, within };
    if (number === 1) await store.table.putIfMatch(keys.settings, { retentionMs: defaultRetentionMs }, undefined);
    if (await advanceHead(store, head, change)) return { change, stored: true };
    await store.catalogs.nominateUnused(index, head.change.index, number);
    throw new WriteConflictError(keys.head);
  };
  const retryIf = (error: Error): boolean => error instanceof WriteConflictError;
  return retry(attempt, { timeoutMs: giveUpAfterMs, minDelayMs: 10, maxDelayMs: 500, retryIf });
}

/** Prepares a change against the latest one and commits it. If another change wins the race, it prepares again. */
export async function commit(services: Services, request: CommitRequest): Promise<Committed> {
  const committed = await commitWithRetries(services, request);
  if (committed.stored) {
    // The change is committed either way, and `sweep` finds a shard that was not notified.
    const { rollouts, operation } = committed.change;
    const startsRollout = [...(rollouts ?? []), operation].some(
      (step) => step?.event === "started" || step?.event === "running",
    );
    await Promise.all([services.queue.enqueue(shards), startsRollout && services.queue.wakeRollouts("change")]).catch(
      (error) => services.log.warn("could not queue a change", { error }),
    );
  }
  return committed;
}
