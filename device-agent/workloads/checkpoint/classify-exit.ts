/**
 * Works out why a container is down. Podman does not say so reliably, and this module holds everything that the agent
 * knows about how podman reports exits:
 *
 * - After a power loss, podman 4 shows an interrupted container as "created". Podman 5 shows it as "exited", with
 *   exit code 0 and the finish time of the run before.
 * - A reboot resets podman's restart count, and a restart hides the exit code of the previous run.
 * - A stop by the agent, by a user and by a system shutdown all look the same. Only the checkpoint tells them apart.
 *
 * `podman/quirks.ts` fills in the fields of a container that take further podman calls to find out.
 */
import { type Container, hasRestartsLeft, isAlive, policyWouldRestart, signalExitCodes } from "../container.ts";
import type { Exit, TrackedCheckpoint } from "./checkpoint.ts";

export type ExitCause = "crashed" | "completed" | "stoppedByUser" | "stoppedByAgent" | "reboot";

export type ClassifiedExit = {
  cause: ExitCause;
  /** The value to record as the end of the last run. */
  exit: Exit;
  /** The device has rebooted since the last inspection. The container may have exited for another cause before that. */
  rebooted: boolean;
};

export type ExitEvidence = {
  /** The ID of the current boot. */
  boot: string;
  /** The boot in which the workload was last inspected, if that is known. */
  lastBoot?: string;
  /** The last exit code in podman's events. An inspection no longer shows it once the container has been restarted. */
  lastExitCode?: number;
  /** The agent's last operation left the container initialized but not started. */
  justInitialized?: boolean;
};

/** Podman records a start late, so a very short run can seem to end this long before it began. A restart takes longer. */
export const startLagMs = 50;

/** The agent's own stop for a backoff happens within this time of its recorded intent, which each attempt renews. */
export const ownStopMs = 5000;

/** `podman rm --force` removes a container within this time of killing it. */
const forcedRemovalMs = 2000;

/**
 * Tells a real exit from a run that a power loss interrupted, which podman 5 also calls "exited". The start and finish
 * times are compared last, because the clock may have been set between them.
 */
function hasExited(
  { state, exitCode, startedAt, finishedAt, stopRecorded }: Container,
  previous?: TrackedCheckpoint,
): boolean {
  if (state !== "exited" || finishedAt === previous?.finishedAt) return false;
  const wasSeenRunning = previous?.finishedAt !== undefined && startedAt === previous.startedAt;
  return wasSeenRunning || stopRecorded || exitCode !== 0 || finishedAt > startedAt - startLagMs;
}

/** Detects a run that a power loss interrupted from the container alone, for when the agent has lost its journal. */
export function seemsInterrupted(container: Container): boolean {
  return container.state === "exited" && !hasExited(container);
}

/** `podman rm --force` on a running job looks, for a moment, like a job that failed. */
export function wasKilledByRemoval({ exit }: TrackedCheckpoint, phaseAgeMs: number): boolean {
  return signalExitCodes.includes(Number(exit)) && phaseAgeMs < forcedRemovalMs;
}

function classifyEndedRun(container: Container): Omit<ClassifiedExit, "rebooted"> {
  const exit = container.exitCode;
  if (container.stoppedByUser) return { cause: "stoppedByUser", exit };
  // A container that is down although its policy restarts it is one that podman failed to restart.
  return { cause: policyWouldRestart(container) ? "crashed" : "completed", exit };
}

function classifyRunBeforeReboot(previous: TrackedCheckpoint, container: Container): Omit<ClassifiedExit, "rebooted"> {
  if (previous.shuttingDown || !hasExited(container, previous)) return { cause: "reboot", exit: "reboot" };
  // The reboot has reset podman's count. A failed run that the agent never saw is taken as the last one allowed.
  const { policy, startedAt } = container;
  const limit = policy.name === "on-failure" ? policy.limit : undefined;
  const restartCount = startedAt === previous.startedAt ? previous.restartCount : (limit ?? 0);
  return classifyEndedRun({ ...container, restartCount });
}

function classifyDuringBackoff(
  { phase, since, exit, restarts }: TrackedCheckpoint,
  container: Container,
  { lastExitCode, justInitialized }: ExitEvidence,
): Omit<ClassifiedExit, "rebooted"> {
  if (container.policy.name === "on-failure" && exit !== "unhealthy") {
    // The run that the agent meant to interrupt may have been the one that succeeded.
    if (lastExitCode === 0) return { cause: "completed", exit: 0 };
    if (!hasRestartsLeft(container, restarts)) return { cause: "completed", exit };
  }
  // Only `podman stop` takes an initialized container to "exited". A late cleanup takes it to "created".
  const wasInitialized = phase === "backoff" || justInitialized;
  // This compares two wall-clock times, because both may date from before this agent started.
  const stoppedLater = container.stoppedByUser && container.finishedAt - since > ownStopMs;
  const byUser = container.state === "exited" && (wasInitialized || stoppedLater);
  return { cause: byUser ? "stoppedByUser" : "stoppedByAgent", exit };
}

/**
 * Returns undefined if the container is not down. `previous` is the checkpoint as of the last inspection, and `current`
 * is the same checkpoint after the runs that began since then have been counted.
 */
export function classifyExit(
  previous: TrackedCheckpoint,
  current: TrackedCheckpoint,
  container: Container,
  evidence: ExitEvidence,
): ClassifiedExit | undefined {
  if (container.state === "running") return undefined;
  const { boot, lastBoot } = evidence;
  const { phase, exit } = current;
  // If someone has started the container since the reboot, then the reboot is not what ended its last run.
  const ranSinceReboot =
    phase === "running" && container.ranThisBoot && lastBoot !== boot && container.startedAt !== previous.startedAt;
  const rebooted = (previous.shuttingDown || previous.boot !== boot) && !ranSinceReboot;
  if (!rebooted && (isAlive(container) || container.state === "broken")) return undefined;

  switch (phase) {
    case "running":
      if (rebooted) return { ...classifyRunBeforeReboot(previous, container), rebooted };
      // Podman has lost its runtime state, which has the same effect as a reboot.
      if (container.state !== "exited" || container.finishedAt === 0)
        return { cause: "reboot", exit: "reboot", rebooted: true };
      return { ...classifyEndedRun(container), rebooted };
    case "enteringBackoff":
    case "backoff":
      if (rebooted) return { cause: "stoppedByAgent", exit, rebooted };
      return { ...classifyDuringBackoff(current, container, evidence), rebooted };
    case "stopping":
    case "pendingStart":
      return { cause: "stoppedByAgent", exit, rebooted };
    case "stopped":
      return { cause: "stoppedByUser", exit, rebooted };
    case "completed":
      return { cause: "completed", exit, rebooted };
  }
}
