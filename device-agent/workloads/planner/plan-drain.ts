import { isJob } from "../../../core/documents/workload/policies.ts";
import { isTracked, type TrackedCheckpoint } from "../checkpoint/checkpoint.ts";
import { type Container, isAlive } from "../container.ts";
import { asSupported } from "../desired.ts";
import { planExisting } from "./plan-existing.ts";
import { unmetDependency } from "./start-order.ts";
import { endedStatus, waiting } from "./statuses.ts";
import type { DrainState, Plan, PlanInput, WorkerStatus, WorkloadSnapshot } from "./types.ts";

const drainedStatus = (hash: string): WorkerStatus => ({ hash, state: "stopped", reason: "the device is draining" });

/** How a container that the drain does not stop holds it up, if it does. */
function holdOfJob(
  container: Container,
  checkpoint: TrackedCheckpoint,
  input: PlanInput,
  { force }: DrainState,
): WorkerStatus["drain"] {
  if (!isJob(input.settings.drain) || force === "now" || container.startedAt === 0) return undefined;
  if (asSupported(input.desired)?.override.stopped) return undefined;
  // What a rerun depends on may have been drained already.
  const cannotStart = checkpoint.phase === "pendingStart" && unmetDependency(input.settings, input.peers);
  if (checkpoint.phase !== "completed" && checkpoint.phase !== "stopped" && !cannotStart) return "waiting";
  if (input.settings.drain === "wait-exit" || checkpoint.exit === 0) return undefined;
  return force === "later" ? "waiting" : "failed";
}

function withHold(plan: Plan, drain: WorkerStatus["drain"]): Plan {
  if (!drain) return plan;
  const { state, reason } = plan.status;
  const why = state === "running" ? "the drain waits for it to end" : `${reason ?? state}; the drain waits for it`;
  return { ...plan, status: { ...plan.status, drain, reason: why } };
}

/** Nothing, if there is no run to speak of. */
function drainOfRun(input: PlanInput, drain: DrainState): Plan | undefined {
  const { container, checkpoint, settings } = input;
  if (!container || !isTracked(checkpoint))
    return checkpoint?.phase === "completedAndRemoved"
      ? { status: endedStatus(checkpoint.hash, checkpoint.exit) }
      : undefined;
  if (container.startedAt === 0) return undefined;
  const plan = planExisting(container, checkpoint, "start", input);
  const initOnly = holdOfJob(container, checkpoint, input, drain);
  if (initOnly) return withHold(plan, initOnly);
  const stillToStop = settings.drain !== "keep" && isAlive(container);
  return stillToStop ? { ...plan, status: { ...plan.status, drain: "waiting" } } : plan;
}

/** A draining device creates and replaces nothing. It stops its services, and lets its jobs run to their end. */
export function planDuringDrain(hash: string, input: PlanInput, drain: DrainState): Plan {
  const plan = drainOfRun(input, drain) ?? { status: drainedStatus(hash) };
  if (plan.status.hash === hash) return plan;
  const reason = plan.status.reason ?? "keeps its old inputs until the device is undrained";
  return { ...plan, status: { ...plan.status, hash, outdated: true, reason } };
}

function holdsUp({ settings, alive, status }: WorkloadSnapshot): boolean {
  if (settings.drain === "keep") return false;
  return alive || status?.drain !== undefined || status?.state === "pending";
}

/**
 * For a device that is being deleted: what must happen before this container is removed. Ended jobs and what a drain
 * keeps go last, so that they are still there if a failed job makes the operator think again.
 */
export function planBeforeDeviceDeletion(container: Container, input: PlanInput, drain: DrainState): Plan | undefined {
  const { checkpoint, settings, peers, name } = input;
  if (!drain.retire || drain.force === "now" || !isTracked(checkpoint) || (settings.drain ?? "stop") === "stop")
    return undefined;
  const initOnly = checkpoint.phase !== "pendingStart" && holdOfJob(container, checkpoint, input, drain);
  if (initOnly) return withHold(planExisting(container, checkpoint, "keepOld", input), initOnly);
  const other = peers.find((peer) => peer.name !== name && holdsUp(peer));
  return other && { status: waiting(container.hash, `waiting for ${other.name} to be drained`) };
}
