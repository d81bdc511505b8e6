import type { ProgressReply, ProgressRequest, WaitTarget } from "../../core/api/schemas.ts";
import type { Catalog } from "../../core/catalog/catalog.ts";
import type { Change } from "../../core/catalog/change.ts";
import { isActive } from "../../core/catalog/rollout-state.ts";
import { own, sortedUnique } from "../../core/util/records.ts";
import { deviceProgress } from "../../core/wait/progress.ts";
import type { WaitSpec } from "../../core/wait/wait-spec.ts";
import type { Services } from "../services.ts";
import { catalogAt, readHead, requireChange } from "../store/changes.ts";
import { selectDevices } from "../store/devices.ts";
import { Fleet } from "../store/fleet.ts";

/** Returns the active rollouts of these deployments, which a command has to follow before it waits for workloads. */
export function rolloutsToFollow({ rollouts }: Catalog, names: readonly string[]): WaitSpec["rollouts"] {
  return sortedUnique(names).flatMap((name) => {
    const rollout = own(rollouts, name);
    return isActive(rollout) ? { name, id: rollout.id } : [];
  });
}

function waitSubject({ devices: [edit] }: Change): WaitSpec["subject"] {
  if (edit?.type === "command") return { type: "command", device: edit.name, workload: edit.workload };
  return edit?.type === "drain" || edit?.type === "undrain" ? { type: edit.type, device: edit.name } : undefined;
}

/** Serves `drover wait`. Waiting for a step of a rollout means waiting for the change that started the rollout. */
export async function waitSpecForChange({ store }: Services, request: { change: number }): Promise<WaitTarget> {
  const head = await readHead(store);
  const named = await requireChange(store, head, request.change);
  const change = named.origin ? await requireChange(store, head, named.origin) : named;
  const watch: WaitSpec = {
    change: change.number,
    at: change.at,
    stored: true,
    subject: waitSubject(change),
    deployments: change.deployments.flatMap(({ name, after }) => (after ? name : [])),
    rollouts: rolloutsToFollow(await store.catalogs.at(change.index), change.rollouts?.map(({ name }) => name) ?? []),
    unchanged: [],
    leaving: change.devices.flatMap(({ name, type }) => (type === "retire" || type === "forget" ? name : [])),
  };
  return { watch, scope: change.scope };
}

export async function readProgress(
  { store, now }: Services,
  { watch: wait, devices, settleMs, page }: ProgressRequest,
): Promise<ProgressReply> {
  // The time is taken before the read, so that a slow read cannot make a workload look settled.
  const readAt = now();
  const fleet = await Fleet.read(store);
  const { revisions } = await catalogAt(store, fleet.head, wait.change);
  const applied = revisions.filter(({ deployment }) => wait.deployments.includes(deployment.name));
  const context = { wait, applied, catalog: fleet.catalog, settleMs, now: readAt };
  const progress = await fleet.page(selectDevices(devices), page, (record) =>
    [deviceProgress(record, context) ?? []].flat(),
  );
  return { ...progress, reconciled: fleet.hasReconciled(wait.change) };
}
