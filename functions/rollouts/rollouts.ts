import { randomUUID } from "node:crypto";
import { isActive, type Rollout } from "../../core/catalog/rollout-state.ts";
import { prepareEdits } from "../../core/change/pending-change.ts";
import { prepareRolloutStep } from "../../core/change/prepare-rollout.ts";
import { decide } from "../../core/rollout/decide.ts";
import { type DeviceRolloutStatus, rolloutStatusEvaluator } from "../../core/rollout/device-stage.ts";
import { type RolloutView, rolloutView } from "../../core/rollout/view.ts";
import { sameValue } from "../../core/util/digest.ts";
import { own } from "../../core/util/records.ts";
import { commit } from "../changes/commit.ts";
import type { Services } from "../services.ts";
import { readHead } from "../store/changes.ts";
import { Fleet } from "../store/fleet.ts";

async function readDeviceStatuses(
  fleet: Fleet,
  name: string,
  rollout: Rollout,
  now: number,
): Promise<DeviceRolloutStatus[]> {
  const statuses: DeviceRolloutStatus[] = [];
  const view = rolloutStatusEvaluator(fleet.catalog, name, rollout, now);
  let page: string | undefined;
  do {
    const { items, next } = await fleet.page({ names: [], only: false }, page, view);
    for (const item of items) statuses.push(item);
    page = next;
  } while (page !== undefined);
  return statuses;
}

async function advance(services: Services, name: string): Promise<void> {
  const now = services.now();
  const fleet = await Fleet.read(services.store);
  const rollout = own(fleet.catalog.rollouts, name);
  if (rollout?.state !== "running") return;
  const decision = decide(rollout, await readDeviceStatuses(fleet, name, rollout, now));
  if (decision.type === "wait") return;

  const { revisionDigest } = rollout.rollbackTarget;
  const rollbackTarget =
    typeof revisionDigest === "string"
      ? (await services.store.catalogs.revisions([revisionDigest])).get(revisionDigest)
      : revisionDigest;
  await commit(services, {
    id: randomUUID(),
    by: "drover",
    devices: [],
    // Another function, or a person, may have moved it meanwhile.
    pending: (snapshot) =>
      sameValue(own(snapshot.catalog.rollouts, name), rollout)
        ? prepareRolloutStep(snapshot, name, rollout, decision, rollbackTarget)
        : prepareEdits(snapshot, []),
  });
}

/** Takes each running rollout one step on, if it can go. With none running it costs one read. */
export async function advanceRollouts(services: Services): Promise<void> {
  const { store, log } = services;
  const { rollouts } = await store.catalogs.at((await readHead(store)).change.index);
  for (const [name, { state }] of Object.entries(rollouts)) {
    if (state !== "running") continue;
    await advance(services, name).catch((error) =>
      log.error("could not advance a rollout", { deployment: name, error }),
    );
  }
}

export async function viewRollouts(
  { store, now }: Services,
  names: readonly string[] | undefined,
): Promise<RolloutView[]> {
  const asOf = now();
  const fleet = await Fleet.read(store);
  const views: RolloutView[] = [];
  for (const [name, rollout] of Object.entries(fleet.catalog.rollouts).filter(
    ([name]) => names?.includes(name) ?? true,
  )) {
    views.push(
      rolloutView(name, rollout, isActive(rollout) ? await readDeviceStatuses(fleet, name, rollout, asOf) : []),
    );
  }
  return views;
}
