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
import { readCatalog } from "../store/changes.ts";
import { allDevices } from "../store/devices.ts";
import { Fleet } from "../store/fleet.ts";

function readDeviceStatuses(fleet: Fleet, name: string, rollout: Rollout, now: number): Promise<DeviceRolloutStatus[]> {
  return fleet.collect(allDevices, rolloutStatusEvaluator(fleet.catalog, name, rollout, now));
}

async function advance(services: Services, name: string): Promise<void> {
  const now = services.now();
  const fleet = await Fleet.read(services.store);
  const rollout = own(fleet.catalog.rollouts, name);
  if (rollout?.state !== "running") return;
  const decision = decide(rollout, await readDeviceStatuses(fleet, name, rollout, now));
  if (decision.type === "wait") return;

  const { revisionDigest } = rollout.rollbackTarget;
  const previous =
    typeof revisionDigest === "string" ? await services.store.catalogs.revision(revisionDigest) : revisionDigest;
  await commit(services, {
    id: randomUUID(),
    by: "drover",
    devices: [],
    // Another function or an operator may have changed the rollout since it was read, which voids the decision.
    prepare: (snapshot) =>
      sameValue(own(snapshot.catalog.rollouts, name), rollout)
        ? prepareRolloutStep(snapshot, name, rollout, decision, previous)
        : prepareEdits(snapshot, []),
  });
}

/** Advances each running rollout by one step, if it is ready for one. With no running rollout, this costs one read. */
export async function advanceRollouts(services: Services): Promise<void> {
  for (const [name, { state }] of Object.entries((await readCatalog(services.store)).rollouts)) {
    if (state !== "running") continue;
    await advance(services, name).catch((error) =>
      services.log.error("could not advance a rollout", { deployment: name, error }),
    );
  }
}

export async function listRollouts(
  { store, now }: Services,
  { names }: { names?: string[] },
): Promise<{ items: RolloutView[] }> {
  const readAt = now();
  const fleet = await Fleet.read(store);
  const items: RolloutView[] = [];
  for (const [name, rollout] of Object.entries(fleet.catalog.rollouts)) {
    if (names && !names.includes(name)) continue;
    items.push(
      rolloutView(name, rollout, isActive(rollout) ? await readDeviceStatuses(fleet, name, rollout, readAt) : []),
    );
  }
  return { items };
}
