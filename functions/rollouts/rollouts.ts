import { randomUUID } from "node:crypto";
import { type Catalog, findRevision } from "../../core/catalog/catalog.ts";
import { type Change, controlPlaneName } from "../../core/catalog/change.ts";
import { reachOfDeployments } from "../../core/catalog/reach.ts";
import { eventKey, isActive, type Rollout, rolloutDeployment, rolloutsOf } from "../../core/catalog/rollout-state.ts";
import { prepareEdits } from "../../core/change/pending-change.ts";
import { prepareRolloutStep } from "../../core/change/prepare-rollout.ts";
import { replacedBy } from "../../core/documents/deployment/deployment.ts";
import { decide } from "../../core/rollout/decide.ts";
import { rolloutStatusEvaluator } from "../../core/rollout/device-stage.ts";
import type { Uptime } from "../../core/rollout/uptime.ts";
import { type RolloutView, rolloutView } from "../../core/rollout/view.ts";
import { sameValue } from "../../core/util/digest.ts";
import { own, sortedUnique } from "../../core/util/records.ts";
import { commit } from "../changes/commit.ts";
import { operationStepper } from "../operations/stepper.ts";
import type { Services } from "../services.ts";
import { readHead } from "../store/changes.ts";
import { Fleet } from "../store/fleet.ts";
import { deleteOtherBoards, rolloutBoardId } from "./board-store.ts";
import { readUptime, sendHeartbeat } from "./heartbeat.ts";
import { readView, type Stepper, type StepResult, takeStep } from "./step.ts";

/** Returns true if the change concerns a deployment that can take the place of this one's workloads on a device. */
async function editsRival({ store }: Services, catalog: Catalog, name: string, change: Change): Promise<boolean> {
  const digests = [
    ...change.deployments.flatMap(({ before, after }) => [before, after]),
    ...(change.rollouts ?? []).flatMap((event) => [
      findRevision(catalog, event.name)?.revisionDigest,
      own(catalog.rollouts, eventKey(event))?.rollbackTarget.revisionDigest,
    ]),
  ];
  const revisions = await Promise.all(digests.flatMap((digest) => (digest ? store.catalogs.revision(digest) : [])));
  const workloads = findRevision(catalog, name)?.deployment.workloads;
  return revisions.some(
    ({ deployment }) =>
      replacedBy(deployment).includes(name) || Object.keys(deployment.workloads).some((one) => own(workloads, one)),
  );
}

function rolloutStepper(
  services: Services,
  { catalog }: Fleet,
  key: string,
  rollout: Rollout,
  uptime: Uptime,
): Stepper<RolloutView> {
  return {
    id: rolloutBoardId(key, rollout),
    policy: rollout.policy,
    reach: reachOfDeployments([catalog], [rolloutDeployment(key)]),
    uptime,
    seededBy: rollout.reached === 0 ? rollout.id : undefined,
    isRunning: rollout.state === "running",
    statusOf: rolloutStatusEvaluator({ catalog, key, rollout, uptime, now: services.now() }),
    eventIn: ({ rollouts }) => rollouts?.find((event) => eventKey(event) === key)?.event,
    isWidenedBy: (change) => editsRival(services, catalog, rolloutDeployment(key), change),
    decide: (statuses) => decide(rollout, statuses),
    view: (statuses) => rolloutView(key, rollout, statuses),
    async commit(decision) {
      await commit(services, {
        id: randomUUID(),
        by: controlPlaneName,
        devices: [],
        // Another function or an operator may have changed the rollout since it was read, which voids the decision.
        prepare: (snapshot) =>
          sameValue(own(snapshot.catalog.rollouts, key), rollout)
            ? prepareRolloutStep(snapshot, key, rollout, decision)
            : prepareEdits(snapshot, []),
      });
    },
  };
}

function listSteppers(services: Services, fleet: Fleet, uptime: Uptime): Stepper<unknown>[] {
  const { rollouts, operations = [] } = fleet.catalog;
  return [
    ...Object.entries(rollouts).flatMap(([key, rollout]) =>
      isActive(rollout) ? rolloutStepper(services, fleet, key, rollout, uptime) : [],
    ),
    ...operations.flatMap((operation) =>
      operation.state === "running" ? operationStepper(services, operation, uptime) : [],
    ),
  ];
}

/**
 * Advances each running rollout and operation by one step, if it is ready for one. A scheduled call also sends a heartbeat,
 * and tends the boards of those that are paused or have ended.
 */
export async function advanceRollouts(
  services: Services,
  isScheduled = true,
  hasTime = (): boolean => true,
): Promise<void> {
  const { store, now, log, queue } = services;
  // The uptime is read before the devices, so that their statuses include every report that it vouches for.
  const [began, uptime] = [now(), await readUptime(services)];
  const first = await Fleet.read(store, began);
  const all = listSteppers(services, first, uptime);
  // Those that come first when time is short differ from run to run.
  const due = all.filter(({ isRunning }) => isRunning || isScheduled);
  const turn = Math.floor(began / 1000) % Math.max(due.length, 1);
  const results: StepResult[] = [];
  for (const listed of [...due.slice(turn), ...due.slice(0, turn)]) {
    try {
      // The step before may have committed a change.
      const fleet = results.length === 0 || (await readHead(store)) === first.head ? first : await Fleet.read(store);
      const stepper =
        fleet === first ? listed : listSteppers(services, fleet, uptime).find(({ id }) => id === listed.id);
      if (stepper)
        results.push(
          results.length === 0 || hasTime() ? await takeStep(services, fleet, stepper, hasTime) : "unfinished",
        );
    } catch (error) {
      log.error("could not advance a rollout", { rollout: listed.id, error });
    }
  }
  if (results.includes("unfinished")) await queue.wakeRollouts("unfinished");
  if (!isScheduled) return;
  if (results.some((result) => result !== "idle")) await sendHeartbeat(services, first, began);
  await deleteOtherBoards(
    store,
    all.map(({ id }) => id),
    first.head.change.number,
  );
}

/** Of a deployment's rollouts, the one that `drover rollout` means by default comes first. */
export async function listRollouts(
  services: Services,
  { names }: { names?: string[] },
): Promise<{ items: RolloutView[] }> {
  const [uptime, fleet] = [await readUptime(services), await Fleet.read(services.store)];
  const { rollouts } = fleet.catalog;
  const items: RolloutView[] = [];
  for (const name of sortedUnique(names ?? Object.keys(rollouts).map(rolloutDeployment))) {
    for (const [key, rollout] of rolloutsOf(rollouts, name)) {
      const ofDevices = ({
        devices,
        names,
        failed,
        common,
        stalled,
        scheduled,
        reason,
      }: RolloutView): Partial<RolloutView> =>
        rollout.state === "running"
          ? { devices, names, failed, common, stalled, scheduled, reason: stalled || scheduled ? reason : "" }
          : { devices, names };
      const stepper = isActive(rollout) && rolloutStepper(services, fleet, key, rollout, uptime);
      items.push(stepper ? await readView(services, fleet, stepper, ofDevices) : rolloutView(key, rollout, []));
    }
  }
  return { items };
}
