/**
 * Updates a checkpoint from an inspection of its container.
 *
 * If the container is down, `classifyExit` finds the cause, and this table gives the next phase. An empty cell cannot
 * occur.
 *
 * | Phase           | crashed      | completed | stoppedByUser | stoppedByAgent | reboot           |
 * |-----------------|--------------|-----------|---------------|----------------|------------------|
 * | running         | pendingStart | completed | stopped       |                | pendingStart (1) |
 * | enteringBackoff |              | completed | stopped       | backoff (2)    |                  |
 * | backoff         |              | completed | stopped       | backoff (2)    |                  |
 * | stopping        |              |           |               | its `next`     |                  |
 * | pendingStart    |              |           |               | pendingStart   |                  |
 * | stopped         |              |           | stopped       |                |                  |
 * | completed       |              | completed |               |                |                  |
 *
 * (1) The phase is `completed` under `restart: no`. (2) It is `enteringBackoff` until the container is initialized.
 *
 * If the device has rebooted, the result then becomes `pendingStart`, unless it is `completed`, or is `stopped` under a
 * policy other than `always`.
 *
 * If the container is running, the phase becomes `running`. The exceptions are `stopping` until the container has been
 * started again, and `enteringBackoff` until the run is stable.
 *
 * If the container is gone, `completed` becomes `completedAndRemoved`, as does a job that a drain is waiting for.
 * `removing` becomes `replacingStopped` if the container was stopped. The other phases of a container end with it.
 */
import { type Container, isAlive } from "../container.ts";
import {
  type Exit,
  endCrashLoop,
  enterPhase,
  isKnownDown,
  isTracked,
  noRuns,
  resetCounters,
  stableRunMs,
  type TrackedCheckpoint,
  type WorkloadCheckpoint,
} from "./checkpoint.ts";
import {
  type ClassifiedExit,
  classifyExit,
  type ExitEvidence,
  seemsInterrupted,
  wasKilledByRemoval,
} from "./classify-exit.ts";
import { extendStreak, recoveryMs } from "./failure-streak.ts";

export type ObservationContext = ExitEvidence & {
  /** The wall-clock time. It is only recorded, and no duration is computed from it. */
  now: number;
  /** The time since the container last started. */
  runAgeMs: number;
  /** The time since the checkpoint entered its phase. */
  phaseAgeMs: number;
  hasHealthcheck?: boolean;
  /** The workload is a job, and the device is draining. */
  isDrainingJob?: boolean;
  /** The checkpoint is the one that an earlier agent left in the journal. */
  isRestored?: boolean;
};

function observeRemoval(
  checkpoint: WorkloadCheckpoint | undefined,
  { phaseAgeMs, isDrainingJob }: ObservationContext,
): WorkloadCheckpoint | undefined {
  if (checkpoint?.phase === "removing") return checkpoint.keepStopped ? { phase: "replacingStopped" } : undefined;
  if (!isTracked(checkpoint)) return checkpoint;
  const { phase, hash, exit, startedAt } = checkpoint;
  if (phase === "completed" && !wasKilledByRemoval(checkpoint, phaseAgeMs))
    return { phase: "completedAndRemoved", hash, exit };
  return isDrainingJob && startedAt > 0 ? { phase: "completedAndRemoved", hash, exit: "removed" } : undefined;
}

/** Returns the first checkpoint of a container that the agent has not inspected before. */
function startTracking(
  before: WorkloadCheckpoint | undefined,
  container: Container,
  { now, boot, lastBoot }: ObservationContext,
): TrackedCheckpoint {
  const createdDuringShutdown = isTracked(before) && before.shuttingDown;
  const shuttingDown = createdDuringShutdown || (lastBoot === undefined && seemsInterrupted(container));
  // If the disk was full, the journal may not have got beyond the removal of the stopped container.
  const replacesStopped = before?.phase === "replacingStopped" || (before?.phase === "removing" && before.keepStopped);
  const phase = replacesStopped ? "stopped" : "pendingStart";
  const { id, hash } = container;
  return { phase, since: now, container: id, hash, boot: lastBoot ?? boot, shuttingDown, ...noRuns };
}

/** Returns the streak after `count` runs have ended since the last inspection, the last one with `exit`. */
function streakAfterExits(
  { phase, startedAt, streak }: TrackedCheckpoint,
  { finishedAt }: Container,
  count: number,
  exit: Exit,
): TrackedCheckpoint["streak"] {
  if (count === 0) return streak;
  // A service may exit 0 by design, and rely on its policy to start it again. Only a fast loop of that is a failure.
  if (exit === 0) return undefined;
  // In any other phase, the agent has not seen the first of these runs begin.
  return extendStreak(streak, count, phase === "running" ? (finishedAt - startedAt) / count : 0);
}

/**
 * Says whether a new run is the end of a restart, the rest of which the journal has missed, as on a full disk. A run that
 * podman's policy began is not, because the agent's stop may still be under way.
 */
function endsRestart(
  checkpoint: TrackedCheckpoint,
  { state, restartCount }: Container,
  { boot, isRestored }: ObservationContext,
): boolean {
  if (checkpoint.phase !== "stopping" || checkpoint.next !== "pendingStart" || restartCount > 0) return false;
  if (state === "running") return true;
  // A run that is over counts only if an earlier agent may have started it. Otherwise this agent's own stop has ended it.
  // A reboot and `podman init` both reset podman's count, which then says nothing about who began the run.
  return isRestored === true && checkpoint.boot === boot && state !== "ready";
}

/** Counts the starts since the last inspection. */
function countRuns(
  checkpoint: TrackedCheckpoint,
  container: Container,
  context: ObservationContext,
): TrackedCheckpoint {
  const { now, lastExitCode } = context;
  const { startedAt, restartCount } = container;
  const isStillStopping = checkpoint.phase === "stopping" && !endsRestart(checkpoint, container, context);
  if (startedAt === checkpoint.startedAt || isStillStopping) return { ...checkpoint, startedAt, restartCount };
  const byUser = checkpoint.phase === "stopped" || checkpoint.phase === "completed";
  const base = byUser ? resetCounters(checkpoint) : checkpoint;
  const added = restartCount - (byUser || restartCount < checkpoint.restartCount ? 0 : checkpoint.restartCount);
  // The restart after a failed health check was counted when the agent stopped the container.
  const endsBackoff = checkpoint.phase === "pendingStart" && checkpoint.crashes > 0 && checkpoint.exit !== "unhealthy";
  return {
    ...(checkpoint.phase === "enteringBackoff" ? base : enterPhase(base, "running", now)),
    startedAt,
    restartCount,
    crashes: base.crashes + added,
    streak: streakAfterExits(base, container, added, lastExitCode ?? base.exit),
    restarts: base.restarts + added,
    backoffStarts: endsBackoff ? (base.backoffStarts ?? 0) + 1 : base.backoffStarts,
  };
}

function applyExit(
  checkpoint: TrackedCheckpoint,
  container: Container,
  { cause, exit, rebooted }: ClassifiedExit,
  now: number,
): TrackedCheckpoint {
  const { state, policy } = container;
  if (isKnownDown(checkpoint)) return checkpoint;
  if (checkpoint.phase === "stopping") {
    // An initialized container still holds its ports, so the stop is not finished unless a backoff follows.
    const isUnfinished = !rebooted && state === "ready" && checkpoint.next !== "enteringBackoff";
    return isUnfinished ? checkpoint : enterPhase(checkpoint, checkpoint.next, now);
  }
  const exited = { ...checkpoint, exit };
  switch (cause) {
    case "crashed": {
      const streak = streakAfterExits(checkpoint, container, 1, exit);
      return enterPhase({ ...exited, crashes: checkpoint.crashes + 1, streak }, "pendingStart", now);
    }
    case "completed":
      return enterPhase(exited, "completed", now);
    case "stoppedByUser":
      return enterPhase(exited, "stopped", now);
    case "stoppedByAgent":
      return enterPhase(exited, state === "ready" ? "backoff" : "enteringBackoff", now);
    case "reboot":
      return enterPhase(exited, policy.name === "no" ? "completed" : "pendingStart", now);
  }
}

function applyReboot(checkpoint: TrackedCheckpoint, { policy }: Container, now: number): TrackedCheckpoint {
  // A stopped container keeps its crashes, which a rollout holds against its release.
  if (checkpoint.phase === "stopped" && policy.name !== "always") return checkpoint;
  return endCrashLoop(checkpoint.phase === "completed" ? checkpoint : enterPhase(checkpoint, "pendingStart", now));
}

function observeRunning(
  checkpoint: TrackedCheckpoint,
  { startedAt }: Container,
  { now, runAgeMs, hasHealthcheck }: ObservationContext,
): TrackedCheckpoint {
  if (checkpoint.phase === "stopping") return checkpoint;
  const isStable = runAgeMs >= stableRunMs && (!hasHealthcheck || checkpoint.healthyRun === startedAt);
  if (isStable && runAgeMs >= recoveryMs(checkpoint)) return enterPhase(endCrashLoop(checkpoint), "running", now);
  if (isStable) return enterPhase({ ...checkpoint, crashes: 0 }, "running", now);
  return checkpoint.phase === "enteringBackoff" ? checkpoint : enterPhase(checkpoint, "running", now);
}

export function observe(
  before: WorkloadCheckpoint | undefined,
  container: Container | undefined,
  context: ObservationContext,
): WorkloadCheckpoint | undefined {
  const { now, boot, lastExitCode, justInitialized } = context;
  if (!container) return observeRemoval(before, context);
  if (before?.phase === "removing" && before.container === container.id) return before;
  const previous =
    isTracked(before) && before.container === container.id ? before : startTracking(before, container, context);
  let current: TrackedCheckpoint = { ...countRuns(previous, container, context), boot, shuttingDown: undefined };
  if (container.state !== "dying" && container.state !== "stopping")
    current = { ...current, finishedAt: container.finishedAt };
  if (current.phase === "running" && container.restartCount > 0)
    current = { ...current, exit: lastExitCode ?? current.exit };

  if (container.state === "running") return observeRunning(current, container, context);
  const exit = classifyExit(previous, current, container, context);
  if (exit) {
    const next = applyExit(current, container, exit, now);
    return exit.rebooted ? applyReboot(next, container, now) : next;
  }
  // A user is stopping the container that the agent has just initialized. In `backoff`, that exit counts as theirs.
  const isUserStopping = isAlive(container) && justInitialized && current.phase === "enteringBackoff";
  return isUserStopping ? enterPhase(current, "backoff", now) : current;
}
