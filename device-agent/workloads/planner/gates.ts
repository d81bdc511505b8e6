/**
 * Gates decide whether a workload that needs a new container may go ahead, which means removing its old container if it
 * has one, and otherwise creating the new one.
 *
 * A workload's own plan and the stop order of the other workloads both use this list. If the two disagreed, a workload
 * could wait forever for another one that is not going to stop.
 */
import type { WorkloadSettings } from "../../../core/protocol/workload-spec.ts";
import { asSupported, type WorkloadSpec } from "../desired.ts";
import { blocksAnotherWorkload, findClaimOwner, findUnmetDependency } from "./start-order.ts";
import type { Blocker, DeviceSnapshot, WorkloadSnapshot } from "./types.ts";

/** Returns undefined if the gate is open. */
type Gate = (workload: WorkloadSnapshot, device: DeviceSnapshot) => Blocker | undefined;

/** Nothing notifies the agent when a workload deletes its lock file. */
const lockPollMs = 1500;

export function stopsBeforePull({ update }: WorkloadSettings): boolean {
  return update === "stop-first" || update === "delete-first";
}

const image: Gate = ({ awaitsImage }) =>
  awaitsImage ? { reason: "Pulling", message: "pulling its image" } : undefined;

/** No container of a deployment stops until all of the deployment's new images are on the device. */
const siblingImages: Gate = ({ desired, alive }, { pendingPulls }) => {
  const sibling = alive && pendingPulls.get(asSupported(desired)?.deployment ?? "");
  return sibling ? { reason: "WaitingForImage", message: `waiting for the image of ${sibling}` } : undefined;
};

function findBlockingDependency(
  { staysStopped, settings }: WorkloadSnapshot,
  { peers }: DeviceSnapshot,
): Blocker | undefined {
  return staysStopped ? undefined : findUnmetDependency(settings, peers);
}

/**
 * The old container normally runs until the dependencies of the new one are met. It has to go earlier if a dependency
 * is being replaced too and stops after it, or if another workload is waiting for its name or port.
 */
function mustMakeWay({ name, settings, alive, reserved }: WorkloadSnapshot, device: DeviceSnapshot): boolean {
  const stopsInOrder = alive && settings.update !== "hand-over";
  if (stopsInOrder && Object.keys(settings.dependsOn ?? {}).some(device.isStopping)) return true;
  return reserved !== undefined && blocksAnotherWorkload(name, reserved, device.peers);
}

const dependencies: Gate = (workload, device) => {
  const blocker = findBlockingDependency(workload, device);
  return blocker && !mustMakeWay(workload, device) ? blocker : undefined;
};

const claims: Gate = (workload, device) => {
  const spec = asSupported(workload.desired);
  const owner = spec && findClaimOwner(workload.name, spec.claims, device.peers);
  if (!owner) return undefined;
  // Two workloads may be swapping ports, so the old container goes as soon as the owner's is able to go too.
  if (workload.reserved && !owner.awaitsImage && !owner.locked) return undefined;
  if (findBlockingDependency(workload, device) && mustMakeWay(workload, device)) return undefined;
  const message = `waiting for the old container of ${owner.name} to release its name or port`;
  return { reason: "WaitingForPort", message };
};

export function honorsUpdateLock({ override }: WorkloadSpec): boolean {
  return !override.forced && !override.stopped;
}

const updateLock: Gate = ({ desired, locked }) => {
  const spec = asSupported(desired);
  if (!locked || !spec || !honorsUpdateLock(spec)) return undefined;
  const message = "waiting for the container to remove its lock file; use --force to update it anyway";
  return { reason: "WaitingForLock", message, retryInMs: lockPollMs };
};

const gates: readonly Gate[] = [image, siblingImages, dependencies, claims, updateLock];

/** Returns the reason of the first gate that is closed, or undefined if all are open. */
export function findClosedGate(workload: WorkloadSnapshot, device: DeviceSnapshot): Blocker | undefined {
  const hasOldContainer = workload.alive || workload.reserved !== undefined;
  // These update strategies remove the old container first, whether or not the new one can be created yet.
  if (hasOldContainer && stopsBeforePull(workload.settings)) return updateLock(workload, device);
  for (const gate of gates) {
    const blocker = gate(workload, device);
    if (blocker) return blocker;
  }
  return undefined;
}
