import { isTracked, type TrackedCheckpoint } from "../checkpoint/checkpoint.ts";
import { type Container, isAlive, outgoingSuffix } from "../container.ts";
import type { Desired, WorkloadSpec } from "../desired.ts";
import { findActiveHandOver } from "./hand-over.ts";
import { planCreate, planPull } from "./plan-create.ts";
import { planBeforeDeviceDeletion, planDuringDrain } from "./plan-drain.ts";
import { keepOldRunning, planExisting } from "./plan-existing.ts";
import { findStopReason, planRemove, reserveStart } from "./plan-stop.ts";
import { retryingStatus, withRetryBackoff } from "./retry.ts";
import { waitingStatus } from "./statuses.ts";
import { findStopOrderBlocker } from "./stop-order.ts";
import { earliest, type Plan, type PlanInput } from "./types.ts";

/** A container that has never started is recreated each time that this many attempts to start it have failed. */
const recreateAfterFailures = 4;

function planDelete(container: Container, input: PlanInput): Plan {
  const deferred = input.drain && planBeforeDeviceDeletion(container, input, input.drain);
  if (deferred) return deferred;
  const blocker = isAlive(container) && findStopOrderBlocker(input);
  return blocker ? { status: waitingStatus(container.hash, blocker) } : planRemove(container, input);
}

function planCurrent(container: Container, checkpoint: TrackedCheckpoint, spec: WorkloadSpec, input: PlanInput): Plan {
  const { hash, claims } = spec;
  const failed = input.retries.start;
  if (container.name === claims.name + outgoingSuffix) {
    // The spec went back to this container's inputs during a hand-over.
    const operation = { type: "rename", container, name: claims.name, cancelsHandOver: true } as const;
    return withRetryBackoff({ operation, retryKey: "stop" }, { hash, state: "starting" }, input);
  }
  if (
    failed &&
    failed.failures % recreateAfterFailures === 0 &&
    container.startedAt === 0 &&
    checkpoint.phase === "pendingStart"
  ) {
    // The container may be corrupt, for example if the power failed or the disk filled up while it was created.
    const plan = planRemove(container, input);
    return { ...plan, status: retryingStatus(plan.status, failed) };
  }
  return planExisting(container, checkpoint, "start", input);
}

function planPresent(desired: Desired, input: PlanInput): Plan {
  const { container, checkpoint, drain } = input;
  if (drain) return planDuringDrain(desired.hash, input, drain);
  if ("lacks" in desired) {
    const { hash, lacks, parseError } = desired;
    const message = parseError
      ? `this device's agent cannot parse the workload: ${parseError}`
      : `this device's agent is too old for ${lacks.join(", ")}`;
    const status = { ...waitingStatus(hash, { reason: "AgentTooOld", message }), lacks };
    return keepOldRunning({ status }, input);
  }
  if (input.mustPull) return planPull(desired, input);
  if (container?.hash === desired.hash && isTracked(checkpoint))
    return planCurrent(container, checkpoint, desired, input);
  return planCreate(desired, input);
}

/**
 * Returns the next step for one workload and the status to report meanwhile, or undefined once the workload has left
 * the spec and has no container. The planner is pure, and the worker calls it again after each step.
 */
export function plan(input: PlanInput): Plan | undefined {
  const { desired, container, checkpoint, strays } = input;
  if (container && (checkpoint?.phase === "removing" || container.state === "broken")) {
    const removal = planRemove(container, input);
    return desired && !findStopReason(input) ? reserveStart(removal, container) : removal;
  }
  const handOver = findActiveHandOver(input);
  const stray = strays.find((candidate) => candidate !== handOver?.old);
  if (stray) return planRemove(stray, input);
  if (!desired) return container && planDelete(container, input);

  const next = planPresent(desired, input);
  if (!handOver) return next;
  const handingOver = { ...next.status, state: "starting", reason: "the old container is handing over" } as const;
  const status = next.status.state === "running" ? handingOver : next.status;
  return { ...next, status, wakeIn: earliest(next.wakeIn, handOver.wakeIn) };
}
