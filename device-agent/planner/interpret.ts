import { type Container, hasRestartsLeft, isAlive, killedBySignal, policyWouldRestart } from "./container.ts";
import { afresh, elapsed, enter, isTracked, longRunMs, type Memory, shutdown, type Tracked } from "./memory.ts";

export type Moment = {
  now: number;
  boot: string;
  /** In which the workload was last looked at, if that is known. */
  lastBoot?: string;
  /** From podman's events: a container that has been restarted no longer shows it. */
  lastExit?: number;
  /** The agent has just left it ready to start. */
  justHeld?: boolean;
  hasHealthcheck?: boolean;
  /** It is a job, and the device is draining. */
  awaited?: boolean;
};

/** Podman notes a start after the fact, so a very short run can seem to end before it began. A restart takes longer. */
export const startLagMs = 50;

/** The stop that begins a back-off comes within this of the intent, which each try renews. */
export const ownStopMs = 5000;

function vanished(memory: Memory | undefined, { now, awaited }: Moment): Memory | undefined {
  if (memory?.phase === "removing") return memory.keepStopped ? { phase: "replacing-stopped" } : undefined;
  if (!isTracked(memory)) return memory;
  // `podman rm -f` on a running job looks for a moment like a job that failed.
  const killed = killedBySignal.includes(Number(memory.exit)) && elapsed(memory.since, now) < 2000;
  if (memory.phase === "ended" && !killed) return { phase: "cleared", hash: memory.hash, exit: memory.exit };
  return awaited && memory.startedAt > 0 ? { phase: "cleared", hash: memory.hash, exit: "removed" } : undefined;
}

const neverRun = { startedAt: 0, restartCount: 0, crashes: 0, restarts: 0 };

/**
 * Podman 5 calls a run that a power cut ended "exited", with code 0 and the end of the run before it. The times are
 * compared last, as the clock may have been set in between.
 */
function hasExited({ state, exitCode, startedAt, finishedAt, stopRecorded }: Container, known?: Tracked): boolean {
  if (state !== "exited" || finishedAt === known?.finishedAt) return false;
  const wasSeenRunning = known?.finishedAt !== undefined && startedAt === known.startedAt;
  return wasSeenRunning || stopRecorded || exitCode !== 0 || finishedAt > startedAt - startLagMs;
}

function adopt(before: Memory | undefined, container: Container, { now, boot, lastBoot }: Moment): Tracked {
  const { id, hash, state } = container;
  const wasInTheMaking = isTracked(before) && before.boot === shutdown;
  const seemsCutOff = lastBoot === undefined && state === "exited" && !hasExited(container);
  const madeIn = wasInTheMaking || seemsCutOff ? shutdown : (lastBoot ?? boot);
  const phase = before?.phase === "replacing-stopped" ? "stopped" : "due";
  return { phase, since: now, container: id, hash, boot: madeIn, ...neverRun };
}

/** Whatever ends it from here on is the shutdown, and neither a person nor a failure. A start may be under way. */
export function atShutdown(memory: Memory | undefined, now: number): Memory {
  if (!memory) return { phase: "due", since: now, container: "", hash: "", boot: shutdown, ...neverRun };
  return isTracked(memory) ? { ...memory, boot: shutdown } : memory;
}

/** Takes in the starts that have happened since the last look. */
function countRuns(memory: Tracked, { startedAt, restartCount }: Container, now: number): Tracked {
  if (startedAt === memory.startedAt || memory.phase === "halting") return { ...memory, startedAt, restartCount };
  const byHand = memory.phase === "stopped" || memory.phase === "ended";
  const base = byHand ? afresh(memory) : memory;
  const added = restartCount - (byHand || restartCount < memory.restartCount ? 0 : memory.restartCount);
  return {
    ...(memory.phase === "holding" ? base : enter(base, "up", now)),
    startedAt,
    restartCount,
    crashes: base.crashes + added,
    restarts: base.restarts + added,
  };
}

function judgeExit(memory: Tracked, container: Container, now: number): Tracked {
  const exited = { ...memory, exit: container.exitCode };
  if (container.stoppedByUser) return enter(exited, "stopped", now);
  if (!policyWouldRestart(container)) return enter(exited, "ended", now);
  // Podman should have restarted it, and could not.
  return enter({ ...exited, crashes: memory.crashes + 1 }, "due", now);
}

/** A reboot clears podman's count. A failed run that the agent never saw is taken for the last that a limit allowed. */
function exitBeforeReboot(container: Container, known: Tracked): Container | undefined {
  if (known.boot === shutdown || !hasExited(container, known)) return undefined;
  const { policy, startedAt } = container;
  const limit = policy.name === "on-failure" ? policy.limit : undefined;
  return { ...container, restartCount: startedAt === known.startedAt ? known.restartCount : (limit ?? 0) };
}

/** `exited` is the container as it was before the reboot, if it had exited by then. */
function afterReboot(memory: Tracked, { policy }: Container, now: number, exited?: Container): Tracked {
  let next = memory.phase === "halting" ? enter(memory, memory.next, now) : memory;
  if (memory.phase === "up") {
    if (exited) next = judgeExit(memory, exited, now);
    else next = enter({ ...memory, exit: "reboot" }, policy.name === "no" ? "ended" : "due", now);
  }
  const stays = next.phase === "ended" || (next.phase === "stopped" && policy.name !== "always");
  return { ...(stays ? next : enter(next, "due", now)), crashes: 0 };
}

function whileHeld(memory: Tracked, container: Container, { now, lastExit, justHeld }: Moment): Tracked {
  if (container.policy.name === "on-failure" && memory.exit !== "unhealthy") {
    // The run that was to be cut short may have been the one that succeeded.
    if (lastExit === 0) return enter({ ...memory, exit: 0 }, "ended", now);
    if (!hasRestartsLeft(container, memory.restarts)) return enter(memory, "ended", now);
  }
  // Only `podman stop` takes a container that is ready to `exited`. A late clean-up takes it to `created`.
  const wasReady = memory.phase === "held" || justHeld;
  const stoppedLater = container.stoppedByUser && container.finishedAt - memory.since > ownStopMs;
  if (container.state === "exited" && (wasReady || stoppedLater)) return enter(memory, "stopped", now);
  return enter(memory, container.state === "ready" ? "held" : "holding", now);
}

function whileDown(memory: Tracked, container: Container, moment: Moment): Tracked {
  const { now } = moment;
  switch (memory.phase) {
    case "up":
      // Podman's run-time state was cleared under it, which is what a reboot does.
      if (container.state !== "exited" || container.finishedAt === 0) return afterReboot(memory, container, now);
      return judgeExit(memory, container, now);
    case "halting":
      return container.state === "ready" && memory.next !== "holding" ? memory : enter(memory, memory.next, now);
    case "holding":
    case "held":
      return whileHeld(memory, container, moment);
    default:
      return memory;
  }
}

function whileRunning(memory: Tracked, { startedAt }: Container, { now, hasHealthcheck }: Moment): Tracked {
  if (memory.phase === "halting") return memory;
  const proven = elapsed(startedAt, now) >= longRunMs && (!hasHealthcheck || memory.healthyRun === startedAt);
  if (proven) return enter({ ...memory, crashes: 0 }, "up", now);
  return memory.phase === "holding" ? memory : enter(memory, "up", now);
}

/** Works out what has happened to a workload's container since `before`, and by whose hand. */
export function interpret(
  before: Memory | undefined,
  container: Container | undefined,
  moment: Moment,
): Memory | undefined {
  const { now, boot, lastBoot, lastExit, justHeld } = moment;
  if (!container) return vanished(before, moment);
  if (before?.phase === "removing" && before.container === container.id) return before;
  const known = isTracked(before) && before.container === container.id ? before : adopt(before, container, moment);
  let memory: Tracked = { ...countRuns(known, container, now), boot };
  if (container.state !== "dying" && container.state !== "stopping")
    memory = { ...memory, finishedAt: container.finishedAt };
  if (memory.phase === "up" && container.restartCount > 0) memory = { ...memory, exit: lastExit ?? memory.exit };

  if (container.state === "running") return whileRunning(memory, container, moment);
  // Someone has started it since the reboot, which therefore is not what ended it.
  const ranSince =
    memory.phase === "up" && container.ranThisBoot && lastBoot !== boot && container.startedAt !== known.startedAt;
  if (known.boot !== boot && !ranSince) return afterReboot(memory, container, now, exitBeforeReboot(container, known));
  if (!isAlive(container)) return container.state === "broken" ? memory : whileDown(memory, container, moment);
  // A person's stop of the container that was just made ready is under way.
  return justHeld && memory.phase === "holding" ? enter(memory, "held", now) : memory;
}
