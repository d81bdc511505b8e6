import type { Replies, RequestOf } from "../../core/api/schemas.ts";
import type { Change } from "../../core/catalog/change.ts";
import { isActive } from "../../core/catalog/rollout-state.ts";
import { requireDevice } from "../../core/change/prepare-change.ts";
import type { Rollback } from "../../core/change/prepare-rollout.ts";
import { type HistoryEntry, historyEntry } from "../../core/explain/history.ts";
import { explainWorkload } from "../../core/explain/why.ts";
import { lastGoodRevision } from "../../core/rollout/good-revisions.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { own } from "../../core/util/records.ts";
import { isOnline } from "../../core/views/device-view.ts";
import type { Services } from "../services.ts";
import { catalogAt, type Head, readChanges, readHead } from "../store/changes.ts";
import { Fleet } from "../store/fleet.ts";
import type { Store } from "../store/store.ts";

const changesPerPage = 50;

export async function changeNumbered(store: Store, head: Head, number: number): Promise<Change> {
  const [change] = number >= 1 ? await readChanges(store, head, number - 1, number) : [];
  if (!change)
    throw new ValidationError(
      `there is no change ${number}; the last is ${head.change.number}, and "drover history" lists them`,
    );
  return change;
}

/** Newest first. */
export async function readHistory(
  { store }: Services,
  { name, kind, page }: RequestOf<"query/history">,
): Promise<Replies["query/history"]> {
  const head = await readHead(store);
  const last = Math.min(Number(page ?? head.change.number) || 0, head.change.number);
  const after = Math.max(last - changesPerPage, 0);
  const items: HistoryEntry[] = [];
  for (const change of (await readChanges(store, head, after, last)).reverse()) {
    const edits = change.deployments.filter((edit) => edit.name === (name ?? edit.name));
    const revisions = await store.catalogs.revisions(
      edits.flatMap(({ before, after }) => [before ?? [], after ?? []].flat()),
    );
    const entry = historyEntry({ ...change, deployments: edits }, revisions);
    const acts = entry.acts.filter(
      (request) => request.name === (name ?? request.name) && request.kind === (kind ?? request.kind),
    );
    if (acts.length > 0 || (!name && !kind)) items.push({ ...entry, acts });
  }
  return { items, next: after > 0 ? String(after) : undefined };
}

export async function explain(
  { store }: Services,
  { device, workload }: RequestOf<"query/why">,
): Promise<Replies["query/why"]> {
  const fleet = await Fleet.read(store);
  const record = await fleet.device(device);
  requireDevice(record.device);
  const why = explainWorkload(record, fleet.catalog, workload, isOnline(record));
  const { lastRestart } = why;
  if (lastRestart?.cause !== "change" || lastRestart.change === null) return why;
  const head = await readHead(store);
  return { ...why, lastRestart: { ...lastRestart, by: (await changeNumbered(store, head, lastRestart.change)).by } };
}

/** Where `rollback` goes, as of this fleet. */
export async function findRollback(
  store: Store,
  { head, catalog }: Fleet,
  name: string,
  to: number | undefined,
): Promise<Rollback> {
  if (to !== undefined) {
    const { revisions } = await catalogAt(store, head, (await changeNumbered(store, head, to)).number);
    const revision = revisions.find(({ deployment }) => deployment.name === name);
    if (!revision)
      throw new ValidationError(
        `there was no deployment ${name} at change ${to}; "drover history ${name}" shows its past`,
      );
    return { to: revision };
  }
  const rollout = own(catalog.rollouts, name);
  if (isActive(rollout) && rollout.rollbackTarget.secret && !("revisionDigest" in rollout.rollbackTarget))
    return { to: undefined };
  const unfinished = isActive(rollout) ? rollout.rollbackTarget.revisionDigest : undefined;
  const revisionDigest = unfinished ?? lastGoodRevision(await readChanges(store, head, 0, head.change.number), name);
  if (!revisionDigest)
    throw new ValidationError(`${name} has no earlier revision to go back to; "drover history ${name}" shows its past`);
  return { to: (await store.catalogs.revisions([revisionDigest])).get(revisionDigest) };
}
