import type { Replies, RequestOf } from "../../core/api/schemas.ts";
import type { Catalog } from "../../core/catalog/catalog.ts";
import type { Change } from "../../core/catalog/change.ts";
import { isActive } from "../../core/catalog/rollout-state.ts";
import { own, sortedUnique } from "../../core/util/records.ts";
import { deviceProgress } from "../../core/wait/progress.ts";
import type { WaitSpec } from "../../core/wait/wait-spec.ts";
import type { Services } from "../services.ts";
import { catalogAt, readHead } from "../store/changes.ts";
import { Fleet } from "../store/fleet.ts";
import { changeNumbered } from "./history.ts";

/** The rollouts that a command on these deployments has to follow, as of its change. */
export function rolloutsToFollow({ rollouts }: Catalog, names: readonly string[]): WaitSpec["rollouts"] {
  return sortedUnique(names).flatMap((name) => {
    const rollout = own(rollouts, name);
    return isActive(rollout) ? { name, id: rollout.id } : [];
  });
}

function subjectOf({ devices: [edit] }: Change): WaitSpec["subject"] {
  if (edit?.type === "command") return { type: "command", device: edit.name, workload: edit.workload };
  return edit?.type === "drain" || edit?.type === "undrain" ? { type: edit.type, device: edit.name } : undefined;
}

/** For `drover wait`. A step of a rollout stands for the change that started it. */
export async function waitSpecForChange(
  { store }: Services,
  request: RequestOf<"query/change">,
): Promise<Replies["query/change"]> {
  const head = await readHead(store);
  const named = await changeNumbered(store, head, request.change);
  const change = named.origin ? await changeNumbered(store, head, named.origin) : named;
  const catalog = await store.catalogs.at(change.index);
  const watch: WaitSpec = {
    change: change.number,
    at: change.at,
    stored: true,
    subject: subjectOf(change),
    deployments: change.deployments.flatMap(({ name, after }) => (after ? name : [])),
    rollouts: rolloutsToFollow(catalog, change.rollouts?.map(({ name }) => name) ?? []),
    unchanged: [],
    leaving: change.devices.flatMap(({ name, type }) => (type === "retire" || type === "forget" ? name : [])),
  };
  return { watch, scope: change.scope };
}

export async function readProgress(
  { store, now }: Services,
  { watch, devices, settleMs, page }: RequestOf<"query/progress">,
): Promise<Replies["query/progress"]> {
  // Taken before the read, so that a slow read cannot make a workload look settled.
  const asOf = now();
  const fleet = await Fleet.read(store);
  const { revisions } = await catalogAt(store, fleet.head, watch.change);
  const applied = revisions.filter(({ deployment }) => watch.deployments.includes(deployment.name));
  const progress = await fleet.page({ names: devices ?? [], only: devices !== undefined }, page, (record) => {
    const row = deviceProgress(record, { watch, applied, catalog: fleet.catalog, settleMs, now: asOf });
    return row ? [row] : [];
  });
  return { ...progress, reconciled: fleet.hasReconciled(watch.change) };
}
