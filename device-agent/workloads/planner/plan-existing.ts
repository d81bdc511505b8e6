import { failureThreshold } from "../../../core/protocol/condition.ts";
import { backoff } from "../../../core/util/backoff.ts";
import { countRestarts, enterPhase, isTracked, stableRunMs, type TrackedCheckpoint } from "../checkpoint/checkpoint.ts";
import { countFailures, extendStreak, recoveryMs } from "../checkpoint/failure-streak.ts";
import { type Container, hasRestartsLeft, runId } from "../container.ts";
import { asSupported } from "../desired.ts";
import { getHealthcheck } from "../health/checks.ts";
import { findStopReason, keepStopped, planStop, reserveStart } from "./plan-stop.ts";
import { withRetryBackoff } from "./retry.ts";
import { findUnmetDependency } from "./start-order.ts";
import { crashLoopStatus, describeExit, exitedStatus, stopReasons, waitingStatus } from "./statuses.ts";
import { earliest, type Operation, type Plan, type PlanInput, type RetryKey, type WorkerStatus } from "./types.ts";

/**
 * Podman restarts a container without delay. Docker's first five backoff delays add up to only three seconds, which is
 * not worth killing a container for.
 */
const crashesBeforeBackoff = 5;
/** Up to this N, `on-failure:N` is left to podman, which counts exactly. A backoff would reset podman's count. */
const maxExactRestartLimit = 10;
/** A run that is younger than this may still be part of a crash loop. */
const youngRunMs = 1000;
/** Podman normally cleans up after an exit well within this time. */
const overdueCleanupMs = 5000;

/** The agent interrupts only a run that podman's restart policy has just begun, never one that it or a user started. */
function needsBackoff({ policy, restartCount }: Container, { crashes }: TrackedCheckpoint, runAgeMs: number): boolean {
  const countsExactly =
    policy.name === "on-failure" && policy.limit !== undefined && policy.limit <= maxExactRestartLimit;
  return crashes > crashesBeforeBackoff && restartCount > 0 && runAgeMs < youngRunMs && !countsExactly;
}

/** A crash loop is reported as one steady state, so that each restart does not cause a report. */
function unlessCrashLooping(status: WorkerStatus, container: Container, checkpoint: TrackedCheckpoint): WorkerStatus {
  return countFailures(checkpoint) >= failureThreshold ? crashLoopStatus(container, checkpoint) : status;
}

function planRunning(container: Container, checkpoint: TrackedCheckpoint, input: PlanInput): Plan {
  const { hash, digest, startedAt } = container;
  const { crashes, streak, restarts, exit } = checkpoint;
  const age = input.ages.runMs;
  const status: WorkerStatus = { hash, digest, state: "running", run: runId(container) };
  if (restarts > 0 || exit !== undefined)
    Object.assign(status, describeExit(exit), { restarts: countRestarts(checkpoint) });
  if (crashes > 0) status.reason = `restarted: ${describeExit(exit).exit}`;

  if (getHealthcheck(input.desired, container)) {
    const { health } = input;
    status.health = health?.status ?? (checkpoint.healthyRun === startedAt ? "healthy" : "starting");
    if (status.health !== "healthy") status.reason = `not healthy${health?.reason ? `: ${health.reason}` : " yet"}`;
    const mayRestart = input.settings.onUnhealthy !== "report" && hasRestartsLeft(container, restarts);
    if (status.health === "unhealthy" && mayRestart) {
      const counts = { crashes: crashes + 1, restarts: restarts + 1, exit: "unhealthy" } as const;
      const intent: TrackedCheckpoint = {
        ...checkpoint,
        ...counts,
        streak: extendStreak(streak, 1, age),
        phase: "stopping",
        next: "enteringBackoff",
      };
      return planStop(container, crashLoopStatus(container, intent), input, intent);
    }
  }
  const resetAt = crashes > 0 && age < stableRunMs ? stableRunMs : recoveryMs(checkpoint);
  const wakeIn = countFailures(checkpoint) > 0 && age < resetAt ? resetAt - age : undefined;
  if (status.health === "unhealthy") return { status, wakeIn };
  // If the container were reported as running right after a crash, it would look stable whenever the report of its next
  // crash was late.
  if (crashes > 0 && crashes < failureThreshold && age < youngRunMs)
    return { status: crashLoopStatus(container, checkpoint), wakeIn: youngRunMs - age };
  return { status: unlessCrashLooping(status, container, checkpoint), wakeIn };
}

/** Plans for an existing container according to its restart policy, its health, and any stop by an operator or user. */
export function planExisting(
  container: Container,
  checkpoint: TrackedCheckpoint,
  retryKey: RetryKey,
  input: PlanInput,
): Plan {
  const { hash, digest, state } = container;
  const { now, ages } = input;
  const crashLoop = crashLoopStatus(container, checkpoint);
  const stopping = unlessCrashLooping({ hash, digest, state: "stopping" }, container, checkpoint);
  const planStep = (operation: Operation, status: WorkerStatus, intent?: TrackedCheckpoint): Plan =>
    withRetryBackoff({ operation, retryKey, intent }, status, input);
  const spec = asSupported(input.desired);
  const start: Operation = { type: "start", container, spec: spec?.hash === hash ? spec : undefined };

  const reason = findStopReason(input);
  if (checkpoint.phase === "stopping") {
    const stop = planStop(container, checkpoint.next === "enteringBackoff" ? crashLoop : stopping, input);
    return checkpoint.next === "pendingStart" && !reason ? reserveStart(stop, container) : stop;
  }
  if (reason) return keepStopped(container, checkpoint, reason, input);
  if (checkpoint.phase === "enteringBackoff")
    return planStep({ type: "initOnly", container }, crashLoop, { ...checkpoint, since: now });
  if (checkpoint.phase === "running" && state !== "stopping" && needsBackoff(container, checkpoint, ages.runMs)) {
    return planStep({ type: "initOnly", container }, crashLoop, enterPhase(checkpoint, "enteringBackoff", now));
  }
  if (state === "dying" || state === "stopping") {
    // If podman's cleanup process was killed, nothing else will restart the container.
    const overdue = state === "dying" && ages.exitMs >= overdueCleanupMs;
    return overdue
      ? planStep({ type: "cleanup", container }, stopping)
      : { status: stopping, wakeIn: overdueCleanupMs };
  }

  switch (checkpoint.phase) {
    case "running":
      return planRunning(container, checkpoint, input);
    case "stopped": {
      const failures = countFailures(checkpoint) || undefined;
      return { status: { hash, digest, state: "stopped", reason: stopReasons.user, failures } };
    }
    case "completed":
      return { status: exitedStatus(container, checkpoint) };
    case "backoff":
    case "pendingStart": {
      if (checkpoint.crashes > 0) {
        const wakeIn = backoff(checkpoint.crashes, 100, 60_000) - ages.phaseMs;
        return wakeIn > 0
          ? { status: crashLoop, wakeIn }
          : planStep(start, crashLoop, { ...checkpoint, phase: "pendingStart" });
      }
      const dependency = retryKey === "start" && findUnmetDependency(input.settings, input.peers);
      if (dependency) return { status: { ...waitingStatus(hash, dependency), digest } };
      return planStep(start, { hash, digest, state: "starting" });
    }
  }
}

/** Keeps the old container running, through crashes and reboots, for as long as the new one cannot be created. */
export function keepOldRunning(plan: Plan, input: PlanInput): Plan {
  const { container, checkpoint } = input;
  if (!container || !isTracked(checkpoint) || container.startedAt === 0) return plan;
  const { step, wakeIn } = planExisting(container, checkpoint, "keepOld", input);
  return { ...plan, status: { ...plan.status, digest: container.digest }, step, wakeIn: earliest(wakeIn, plan.wakeIn) };
}
