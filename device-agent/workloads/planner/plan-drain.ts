import { isJob } from "../../../core/documents/workload/policies.ts";
import { isTracked, type TrackedCheckpoint } from "../checkpoint/checkpoint.ts";
import { type Container, isAlive } from "../container.ts";
import { asSupported } from "../desired.ts";
import { planExisting } from "./plan-existing.ts";
import { findUnmetDependency } from "./start-order.ts";
import { completedStatus, stopReasons, waitingStatus } from "./statuses.ts";
import type { DrainState, Plan, PlanInput, WorkerStatus, WorkloadSnapshot } from "./types.ts";

const drainedStatus = (hash: string): WorkerStatus => ({ hash, state: "stopped", reason: stopReasons.drain });

/** Returns whether a job makes the drain wait or fail, or undefined if it does neither. */
function findJobDrainStatus(
  container: Container,
  checkpoint: TrackedCheckpoint,
  input: PlanInput,
  { force }: DrainState,
): WorkerStatus["drain"] {
  if (!isJob(input.settings.drain) || force === "now" || container.startedAt === 0) return undefined;
  if (asSupported(input.desired)?.override.stopped) return undefined;
  // A job that is due to run again may depend on a workload that has already been drained.
  const cannotStart = checkpoint.phase === "pendingStart" && findUnmetDependency(input.settings, input.peers);
  if (checkpoint.phase !== "completed" && checkpoint.phase !== "stopped" && !cannotStart) return "waiting";
  if (input.settings.drain === "wait-exit" || checkpoint.exit === 0) return undefined;
  return force === "later" ? "waiting" : "failed";
}

function withDrainStatus(plan: Plan, drain: WorkerStatus["drain"]): Plan {
  if (!drain) return plan;
  const { state, reason } = plan.status;
  const message = state === "running" ? "the drain waits for it to end" : `${reason ?? state}; the drain waits for it`;
  return { ...plan, status: { ...plan.status, drain, reason: message } };
}

/** Returns undefined if the workload's container never started. */
function planStartedContainer(input: PlanInput, drain: DrainState): Plan | undefined {
  const { container, checkpoint, settings } = input;
  if (!container || !isTracked(checkpoint))
    return checkpoint?.phase === "completedAndRemoved"
      ? { status: completedStatus(checkpoint.hash, checkpoint.exit) }
      : undefined;
  if (container.startedAt === 0) return undefined;
  const plan = planExisting(container, checkpoint, "start", input);
  const jobStatus = findJobDrainStatus(container, checkpoint, input, drain);
  if (jobStatus) return withDrainStatus(plan, jobStatus);
  const stillToStop = settings.drain !== "keep" && isAlive(container);
  return stillToStop ? { ...plan, status: { ...plan.status, drain: "waiting" } } : plan;
}

/** A draining device creates and replaces nothing. It stops its services and lets its jobs finish. */
export function planDuringDrain(hash: string, input: PlanInput, drain: DrainState): Plan {
  const started = planStartedContainer(input, drain);
  const plan = started ?? { status: drainedStatus(hash) };
  if (plan.status.hash === hash)
    return started && input.mustPull ? { ...plan, status: { ...plan.status, owesRestart: true } } : plan;
  const reason = plan.status.reason ?? "keeps its old inputs until the device is undrained";
  return { ...plan, status: { ...plan.status, hash, outdated: true, reason } };
}

function blocksDrain({ settings, alive, status }: WorkloadSnapshot): boolean {
  if (settings.drain === "keep") return false;
  return alive || status?.drain !== undefined || status?.state === "pending";
}

/**
 * Returns a plan that delays the removal of a container on a device that is being deleted, or undefined if it can be
 * removed now. Completed jobs and workloads with `drain: keep` are removed last, so that they still exist if a failed
 * job makes the operator cancel the deletion.
 */
export function planBeforeDeviceDeletion(container: Container, input: PlanInput, drain: DrainState): Plan | undefined {
  const { checkpoint, settings, peers, name } = input;
  if (!drain.retire || drain.force === "now" || !isTracked(checkpoint) || (settings.drain ?? "stop") === "stop")
    return undefined;
  const jobStatus = checkpoint.phase !== "pendingStart" && findJobDrainStatus(container, checkpoint, input, drain);
  if (jobStatus) return withDrainStatus(planExisting(container, checkpoint, "keepOld", input), jobStatus);
  const other = peers.find((peer) => peer.name !== name && blocksDrain(peer));
  return (
    other && {
      status: waitingStatus(container.hash, {
        reason: "WaitingForDrain",
        message: `waiting for ${other.name} to be drained`,
      }),
    }
  );
}
