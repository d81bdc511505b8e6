import { type Container, isAlive, outgoingSuffix } from "../container.ts";
import type { WorkloadSpec } from "../desired.ts";
import { findClosedGate, honorsUpdateLock } from "./gates.ts";
import { canHandOver } from "./hand-over.ts";
import { finishInterruptedUpdate } from "./interrupted-update.ts";
import { keepOldRunning } from "./plan-existing.ts";
import { planRemove, reserveStart } from "./plan-stop.ts";
import { retryIn, retryingStatus, withRetryBackoff } from "./retry.ts";
import { toOwnSnapshot } from "./snapshot.ts";
import { findClaimOwner, findUnmetDependency } from "./start-order.ts";
import { completedStatus, waitingStatus } from "./statuses.ts";
import { findStopOrderBlocker, toDeviceSnapshot } from "./stop-order.ts";
import type { Blocker, Plan, PlanInput, WorkerStatus } from "./types.ts";

export function planPull(spec: WorkloadSpec, input: PlanInput): Plan {
  const { pull, start } = input.retries;
  const retry = pull ?? start;
  const pulling: WorkerStatus = { hash: spec.hash, state: "pulling" };
  const status = retry ? retryingStatus(pulling, retry) : pulling;
  const wakeIn = pull ? retryIn(pull, input.monotonicNow) : 0;
  const plan: Plan = wakeIn > 0 ? { status, wakeIn, image: "later" } : { status, image: "pull" };
  return finishInterruptedUpdate(keepOldRunning(plan, input), spec, input);
}

function planWait(blocker: Blocker, spec: WorkloadSpec, input: PlanInput): Plan {
  if (blocker.reason === "Pulling") return planPull(spec, input);
  return keepOldRunning({ status: waitingStatus(spec.hash, blocker), wakeIn: blocker.retryInMs }, input);
}

function planNewContainer(type: "run" | "create", spec: WorkloadSpec, input: PlanInput): Plan {
  return withRetryBackoff(
    { operation: { type, spec }, retryKey: "start" },
    { hash: spec.hash, state: "starting" },
    input,
  );
}

/** The agent takes the update lock along with its step, so that the workload cannot take it in between. */
function containerToLock(old: Container, spec: WorkloadSpec): Container | undefined {
  return honorsUpdateLock(spec) && old.state === "running" ? old : undefined;
}

function planHandOver(old: Container, blocker: Blocker | undefined, spec: WorkloadSpec, input: PlanInput): Plan {
  const hasBegun = old.name.endsWith(outgoingSuffix);
  // The update lock can only keep a hand-over from beginning.
  if (blocker && !(hasBegun && blocker.reason === "WaitingForLock")) return planWait(blocker, spec, input);
  if (hasBegun) return planNewContainer("run", spec, input);
  const operation = {
    type: "rename",
    container: old,
    name: old.name + outgoingSuffix,
    cancelsHandOver: false,
  } as const;
  const lock = containerToLock(old, spec);
  return withRetryBackoff({ operation, retryKey: "stop", lock }, { hash: spec.hash, state: "starting" }, input);
}

/** Plans for a workload that has no container with its current inputs: pass the gates, remove the old one, create. */
export function planCreate(spec: WorkloadSpec, input: PlanInput): Plan {
  const { name, container: old, checkpoint, peers, settings } = input;
  if (checkpoint?.phase === "completedAndRemoved" && checkpoint.hash === spec.hash)
    return { status: completedStatus(spec.hash, checkpoint.exit) };

  const workload = toOwnSnapshot(input);
  const blocker = findClosedGate(workload, toDeviceSnapshot(input));
  // A hand-over needs a new container that can start right away.
  if (
    old &&
    !input.isRestoredJob &&
    canHandOver(old, spec) &&
    !findUnmetDependency(settings, peers) &&
    !findClaimOwner(name, spec.claims, peers)
  )
    return planHandOver(old, blocker, spec, input);
  if (blocker) return planWait(blocker, spec, input);
  if (!old) return planNewContainer(workload.staysStopped ? "create" : "run", spec, input);
  const stopBlocker = isAlive(old) && findStopOrderBlocker(input);
  if (stopBlocker) return planWait(stopBlocker, spec, input);
  const removal = planRemove(old, input, containerToLock(old, spec));
  const startsNext = input.imageReady && !workload.staysStopped && !input.isRestoredJob;
  return startsNext ? reserveStart(removal, old) : removal;
}
