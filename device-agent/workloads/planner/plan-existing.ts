import { failureThreshold } from "../../../core/protocol/condition.ts";
import { backoff } from "../../../core/util/backoff.ts";
import { elapsed, enterPhase, isTracked, longRunMs, type TrackedCheckpoint } from "../checkpoint/checkpoint.ts";
import { type Container, hasRestartsLeft, runId } from "../container.ts";
import { asSupported, getHealthcheck } from "../desired.ts";
import { keepStopped, planStop, stopReason } from "./plan-stop.ts";
import { withRetryBackoff } from "./retry.ts";
import { unmetDependency } from "./start-order.ts";
import { describeExit, endedStatus, waiting } from "./statuses.ts";
import { earliest, type Operation, type Plan, type PlanInput, type RetryKey, type WorkerStatus } from "./types.ts";

/** Podman restarts at once. Docker's first five pauses add up to three seconds, which is not worth a kill. */
const freeCrashes = 5;
/** Up to this `on-failure:N`, podman alone counts, and exactly. A back-off makes it lose count. */
const exactLimit = 10;
const youngRunMs = 1000;
const overdueCleanupMs = 5000;

/** Only a run that podman's policy has just begun is cut short, and never one that the agent or a person started. */
function needsBackoff(
  { policy, restartCount, startedAt }: Container,
  { crashes }: TrackedCheckpoint,
  now: number,
): boolean {
  const countsExactly = policy.name === "on-failure" && policy.limit !== undefined && policy.limit <= exactLimit;
  return crashes > freeCrashes && restartCount > 0 && elapsed(startedAt, now) < youngRunMs && !countsExactly;
}

function crashing({ hash, digest }: Container, { exit, crashes }: TrackedCheckpoint): WorkerStatus {
  return { hash, digest, state: "retrying", reason: describeExit(exit), exit: describeExit(exit), failures: crashes };
}

/** A crash loop is one state, and not a report for each turn. */
function unlessLooping(status: WorkerStatus, container: Container, checkpoint: TrackedCheckpoint): WorkerStatus {
  return checkpoint.crashes >= failureThreshold ? crashing(container, checkpoint) : status;
}

function running(container: Container, checkpoint: TrackedCheckpoint, input: PlanInput): Plan {
  const { hash, digest, startedAt } = container;
  const { crashes, restarts, exit } = checkpoint;
  const status: WorkerStatus = { hash, digest, state: "running", run: runId(container) };
  if (restarts > 0 || exit !== undefined) Object.assign(status, { exit: describeExit(exit), restarts });
  if (crashes > 0) status.reason = `restarted: ${describeExit(exit)}`;

  if (getHealthcheck(input.desired, hash)) {
    const { health } = input;
    status.health = health?.status ?? (checkpoint.healthyRun === startedAt ? "healthy" : "starting");
    if (status.health !== "healthy") status.reason = `not healthy${health?.reason ? `: ${health.reason}` : " yet"}`;
    if (status.health === "unhealthy" && hasRestartsLeft(container, restarts)) {
      const counts = { crashes: crashes + 1, restarts: restarts + 1, exit: "unhealthy" } as const;
      const intent: TrackedCheckpoint = { ...checkpoint, ...counts, phase: "stopping", next: "enteringBackoff" };
      return planStop(container, crashing(container, intent), input, intent);
    }
  }
  const age = elapsed(startedAt, input.now);
  const wakeIn = crashes > 0 && age < longRunMs ? longRunMs - age : undefined;
  if (status.health === "unhealthy") return { status, wakeIn };
  // Called running at once, it would pass for settled whenever the news of its next crash was late.
  if (crashes > 0 && crashes < failureThreshold && age < youngRunMs)
    return { status: { ...crashing(container, checkpoint), restarts }, wakeIn: youngRunMs - age };
  return { status: unlessLooping(status, container, checkpoint), wakeIn };
}

/** Keeps an existing container as its restart policy, its health and people want it. */
export function planExisting(
  container: Container,
  checkpoint: TrackedCheckpoint,
  retryKey: RetryKey,
  input: PlanInput,
): Plan {
  const { hash, digest, state } = container;
  const { now } = input;
  const looping = crashing(container, checkpoint);
  const stopping = unlessLooping({ hash, digest, state: "stopping" }, container, checkpoint);
  const take = (operation: Operation, status: WorkerStatus, intent?: TrackedCheckpoint): Plan =>
    withRetryBackoff({ operation, retryKey, intent }, status, input);
  const spec = asSupported(input.desired);
  const start: Operation = { type: "start", container, spec: spec?.hash === hash ? spec : undefined };

  if (checkpoint.phase === "stopping")
    return planStop(container, checkpoint.next === "enteringBackoff" ? looping : stopping, input);
  const reason = stopReason(input);
  if (reason) return keepStopped(container, checkpoint, reason, input);
  if (checkpoint.phase === "enteringBackoff")
    return take({ type: "initOnly", container }, looping, { ...checkpoint, since: now });
  if (checkpoint.phase === "running" && state !== "stopping" && needsBackoff(container, checkpoint, now)) {
    return take({ type: "initOnly", container }, looping, enterPhase(checkpoint, "enteringBackoff", now));
  }
  if (state === "dying" || state === "stopping") {
    // Podman's own clean-up process was killed, so nothing else will restart it.
    const overdue = state === "dying" && elapsed(container.finishedAt, now) >= overdueCleanupMs;
    return overdue ? take({ type: "cleanup", container }, stopping) : { status: stopping, wakeIn: overdueCleanupMs };
  }

  switch (checkpoint.phase) {
    case "running":
      return running(container, checkpoint, input);
    case "stopped":
      return { status: { hash, digest, state: "stopped", reason: "stopped on the device" } };
    case "completed":
      return { status: { ...endedStatus(hash, checkpoint.exit, container.outOfMemory), digest } };
    case "backoff":
    case "pendingStart": {
      if (checkpoint.crashes > 0) {
        const wakeIn = backoff(checkpoint.crashes, 100, 60_000) - elapsed(checkpoint.since, now);
        return wakeIn > 0
          ? { status: looping, wakeIn }
          : take(start, looping, { ...checkpoint, phase: "pendingStart" });
      }
      const dependency = retryKey === "start" && unmetDependency(input.settings, input.peers);
      if (dependency) return { status: { ...waiting(hash, dependency), digest } };
      return take(start, { hash, digest, state: "starting" });
    }
  }
}

/** While the new container cannot come, the old one is looked after: through crashes, and through a reboot. */
export function keepOldRunning(plan: Plan, input: PlanInput): Plan {
  const { container, checkpoint } = input;
  if (!container || !isTracked(checkpoint) || container.startedAt === 0) return plan;
  const { step, wakeIn } = planExisting(container, checkpoint, "keepOld", input);
  return { ...plan, status: { ...plan.status, digest: container.digest }, step, wakeIn: earliest(wakeIn, plan.wakeIn) };
}
