import { type Container, hasRestartsLeft, isAlive, policyWouldRestart, signalExitCodes } from "../container.ts";
import {
  elapsed,
  enterPhase,
  isTracked,
  longRunMs,
  resetCounters,
  shutdown,
  type TrackedCheckpoint,
  type WorkloadCheckpoint,
} from "./checkpoint.ts";

export type ObservationContext = {
  now: number;
  boot: string;
  /** In which the workload was last looked at, if that is known. */
  lastBoot?: string;
  /** From podman's events: a container that has been restarted no longer shows it. */
  lastExit?: number;
  /** The agent has just left it ready to start. */
  justPaused?: boolean;
  hasHealthcheck?: boolean;
  /** It is a job, and the device is draining. */
  awaited?: boolean;
};

/** Podman notes a start after the fact, so a very short run can seem to end before it began. A restart takes longer. */
export const startLagMs = 50;

/** The stop that begins a back-off comes within this of the intent, which each try renews. */
export const ownStopMs = 5000;

function vanished(
  checkpoint: WorkloadCheckpoint | undefined,
  { now, awaited }: ObservationContext,
): WorkloadCheckpoint | undefined {
  if (checkpoint?.phase === "removing") return checkpoint.keepStopped ? { phase: "replacingStopped" } : undefined;
  if (!isTracked(checkpoint)) return checkpoint;
  // `podman rm -f` on a running job looks for a moment like a job that failed.
  const killed = signalExitCodes.includes(Number(checkpoint.exit)) && elapsed(checkpoint.since, now) < 2000;
  if (checkpoint.phase === "completed" && !killed)
    return { phase: "completedAndRemoved", hash: checkpoint.hash, exit: checkpoint.exit };
  return awaited && checkpoint.startedAt > 0
    ? { phase: "completedAndRemoved", hash: checkpoint.hash, exit: "removed" }
    : undefined;
}

const neverRun = { startedAt: 0, restartCount: 0, crashes: 0, restarts: 0 };

/**
 * Podman 5 calls a run that a power cut ended "exited", with code 0 and the end of the run before it. The times are
 * compared last, as the clock may have been set in between.
 */
function hasExited(
  { state, exitCode, startedAt, finishedAt, stopRecorded }: Container,
  known?: TrackedCheckpoint,
): boolean {
  if (state !== "exited" || finishedAt === known?.finishedAt) return false;
  const wasSeenRunning = known?.finishedAt !== undefined && startedAt === known.startedAt;
  return wasSeenRunning || stopRecorded || exitCode !== 0 || finishedAt > startedAt - startLagMs;
}

function adopt(
  before: WorkloadCheckpoint | undefined,
  container: Container,
  { now, boot, lastBoot }: ObservationContext,
): TrackedCheckpoint {
  const { id, hash, state } = container;
  const wasInTheMaking = isTracked(before) && before.boot === shutdown;
  const seemsCutOff = lastBoot === undefined && state === "exited" && !hasExited(container);
  const madeIn = wasInTheMaking || seemsCutOff ? shutdown : (lastBoot ?? boot);
  const phase = before?.phase === "replacingStopped" ? "stopped" : "pendingStart";
  return { phase, since: now, container: id, hash, boot: madeIn, ...neverRun };
}

/** Whatever ends it from here on is the shutdown, and neither a person nor a failure. A start may be under way. */
export function atShutdown(checkpoint: WorkloadCheckpoint | undefined, now: number): WorkloadCheckpoint {
  if (!checkpoint) return { phase: "pendingStart", since: now, container: "", hash: "", boot: shutdown, ...neverRun };
  return isTracked(checkpoint) ? { ...checkpoint, boot: shutdown } : checkpoint;
}

/** Takes in the starts that have happened since the last look. */
function countRuns(
  checkpoint: TrackedCheckpoint,
  { startedAt, restartCount }: Container,
  now: number,
): TrackedCheckpoint {
  if (startedAt === checkpoint.startedAt || checkpoint.phase === "stopping")
    return { ...checkpoint, startedAt, restartCount };
  const byHand = checkpoint.phase === "stopped" || checkpoint.phase === "completed";
  const base = byHand ? resetCounters(checkpoint) : checkpoint;
  const added = restartCount - (byHand || restartCount < checkpoint.restartCount ? 0 : checkpoint.restartCount);
  return {
    ...(checkpoint.phase === "enteringBackoff" ? base : enterPhase(base, "running", now)),
    startedAt,
    restartCount,
    crashes: base.crashes + added,
    restarts: base.restarts + added,
  };
}

function judgeExit(checkpoint: TrackedCheckpoint, container: Container, now: number): TrackedCheckpoint {
  const exited = { ...checkpoint, exit: container.exitCode };
  if (container.stoppedByUser) return enterPhase(exited, "stopped", now);
  if (!policyWouldRestart(container)) return enterPhase(exited, "completed", now);
  // Podman should have restarted it, and could not.
  return enterPhase({ ...exited, crashes: checkpoint.crashes + 1 }, "pendingStart", now);
}

/** A reboot clears podman's count. A failed run that the agent never saw is taken for the last that a limit allowed. */
function exitBeforeReboot(container: Container, known: TrackedCheckpoint): Container | undefined {
  if (known.boot === shutdown || !hasExited(container, known)) return undefined;
  const { policy, startedAt } = container;
  const limit = policy.name === "on-failure" ? policy.limit : undefined;
  return { ...container, restartCount: startedAt === known.startedAt ? known.restartCount : (limit ?? 0) };
}

/** `exited` is the container as it was before the reboot, if it had exited by then. */
function afterReboot(
  checkpoint: TrackedCheckpoint,
  { policy }: Container,
  now: number,
  exited?: Container,
): TrackedCheckpoint {
  let next = checkpoint.phase === "stopping" ? enterPhase(checkpoint, checkpoint.next, now) : checkpoint;
  if (checkpoint.phase === "running") {
    if (exited) next = judgeExit(checkpoint, exited, now);
    else next = enterPhase({ ...checkpoint, exit: "reboot" }, policy.name === "no" ? "completed" : "pendingStart", now);
  }
  const stays = next.phase === "completed" || (next.phase === "stopped" && policy.name !== "always");
  return { ...(stays ? next : enterPhase(next, "pendingStart", now)), crashes: 0 };
}

function whileHeld(
  checkpoint: TrackedCheckpoint,
  container: Container,
  { now, lastExit, justPaused }: ObservationContext,
): TrackedCheckpoint {
  if (container.policy.name === "on-failure" && checkpoint.exit !== "unhealthy") {
    // The run that was to be cut short may have been the one that succeeded.
    if (lastExit === 0) return enterPhase({ ...checkpoint, exit: 0 }, "completed", now);
    if (!hasRestartsLeft(container, checkpoint.restarts)) return enterPhase(checkpoint, "completed", now);
  }
  // Only `podman stop` takes a container that is ready to `exited`. A late clean-up takes it to `created`.
  const wasReady = checkpoint.phase === "backoff" || justPaused;
  const stoppedLater = container.stoppedByUser && container.finishedAt - checkpoint.since > ownStopMs;
  if (container.state === "exited" && (wasReady || stoppedLater)) return enterPhase(checkpoint, "stopped", now);
  return enterPhase(checkpoint, container.state === "ready" ? "backoff" : "enteringBackoff", now);
}

function whileDown(checkpoint: TrackedCheckpoint, container: Container, moment: ObservationContext): TrackedCheckpoint {
  const { now } = moment;
  switch (checkpoint.phase) {
    case "running":
      // Podman's run-time state was cleared under it, which is what a reboot does.
      if (container.state !== "exited" || container.finishedAt === 0) return afterReboot(checkpoint, container, now);
      return judgeExit(checkpoint, container, now);
    case "stopping":
      return container.state === "ready" && checkpoint.next !== "enteringBackoff"
        ? checkpoint
        : enterPhase(checkpoint, checkpoint.next, now);
    case "enteringBackoff":
    case "backoff":
      return whileHeld(checkpoint, container, moment);
    default:
      return checkpoint;
  }
}

function whileRunning(
  checkpoint: TrackedCheckpoint,
  { startedAt }: Container,
  { now, hasHealthcheck }: ObservationContext,
): TrackedCheckpoint {
  if (checkpoint.phase === "stopping") return checkpoint;
  const proven = elapsed(startedAt, now) >= longRunMs && (!hasHealthcheck || checkpoint.healthyRun === startedAt);
  if (proven) return enterPhase({ ...checkpoint, crashes: 0 }, "running", now);
  return checkpoint.phase === "enteringBackoff" ? checkpoint : enterPhase(checkpoint, "running", now);
}

/** Works out what has happened to a workload's container since `before`, and by whose hand. */
export function interpret(
  before: WorkloadCheckpoint | undefined,
  container: Container | undefined,
  moment: ObservationContext,
): WorkloadCheckpoint | undefined {
  const { now, boot, lastBoot, lastExit, justPaused } = moment;
  if (!container) return vanished(before, moment);
  if (before?.phase === "removing" && before.container === container.id) return before;
  const known = isTracked(before) && before.container === container.id ? before : adopt(before, container, moment);
  let checkpoint: TrackedCheckpoint = { ...countRuns(known, container, now), boot };
  if (container.state !== "dying" && container.state !== "stopping")
    checkpoint = { ...checkpoint, finishedAt: container.finishedAt };
  if (checkpoint.phase === "running" && container.restartCount > 0)
    checkpoint = { ...checkpoint, exit: lastExit ?? checkpoint.exit };

  if (container.state === "running") return whileRunning(checkpoint, container, moment);
  // Someone has started it since the reboot, which therefore is not what ended it.
  const ranSince =
    checkpoint.phase === "running" &&
    container.ranThisBoot &&
    lastBoot !== boot &&
    container.startedAt !== known.startedAt;
  if (known.boot !== boot && !ranSince)
    return afterReboot(checkpoint, container, now, exitBeforeReboot(container, known));
  if (!isAlive(container)) return container.state === "broken" ? checkpoint : whileDown(checkpoint, container, moment);
  // A person's stop of the container that was just made ready is under way.
  return justPaused && checkpoint.phase === "enteringBackoff" ? enterPhase(checkpoint, "backoff", now) : checkpoint;
}
