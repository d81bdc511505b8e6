import { backoff } from "../../core/backoff.ts";
import { failuresInARow } from "../../core/protocol/messages.ts";
import { attempt } from "./attempt.ts";
import type { Container } from "./container.ts";
import { type Exit, elapsed, longRunMs, type Tracked } from "./memory.ts";
import { unmetDependency } from "./neighbours.ts";
import type { Concern, Plan, Situation, Status } from "./situation.ts";

/** Podman restarts at once. Docker's first five pauses add up to three seconds, which is not worth a kill. */
const freeCrashes = 5;
/** Up to this `on-failure:N`, podman alone counts, and exactly. A back-off makes it lose count. */
const exactLimit = 10;
const youngRunMs = 1000;
const overdueCleanupMs = 5000;

function describeExit(exit: Exit): string {
  if (exit === "reboot") return "cut off by a reboot";
  return exit === undefined ? "exited" : `exited with code ${exit}`;
}

export function endedStatus(hash: string, exit: Exit, outOfMemory = false): Status {
  if (exit === 0) return { hash, state: "succeeded" };
  return { hash, state: "failed", reason: describeExit(exit) + (outOfMemory ? ", out of memory" : "") };
}

/** Only a run that podman's policy has just begun is cut short, and never one that the agent or a person started. */
function needsBackoff({ policy, restartCount, startedAt }: Container, { crashes }: Tracked, now: number): boolean {
  const countsExactly = policy.name === "on-failure" && policy.limit !== undefined && policy.limit <= exactLimit;
  return crashes > freeCrashes && restartCount > 0 && elapsed(startedAt, now) < youngRunMs && !countsExactly;
}

/** Keeps an existing container as its restart policy and people want it. */
export function supervise(container: Container, memory: Tracked, concern: Concern, situation: Situation): Plan {
  const { id, hash, digest, state, startedAt } = container;
  const { crashes, exit } = memory;
  const { now } = situation;
  const crashing: Status = { hash, digest, state: "retrying", reason: describeExit(exit), failures: crashes };
  const unlessLooping = (status: Status): Status => (crashes >= failuresInARow ? crashing : status);
  const take = (type: "start" | "hold" | "cleanup", status: Status, intent?: Tracked): Plan =>
    attempt({ operation: { type, id }, concern, intent }, status, situation);

  if (memory.phase === "holding") return take("hold", crashing);
  if (memory.phase === "up" && state !== "stopping" && needsBackoff(container, memory, now)) {
    return take("hold", crashing, { ...memory, phase: "holding" });
  }
  if (state === "dying" || state === "stopping") {
    const status = unlessLooping({ hash, digest, state: "stopping" });
    // Podman's own clean-up process was killed, so nothing else will restart it.
    const overdue = state === "dying" && elapsed(container.finishedAt, now) >= overdueCleanupMs;
    return overdue ? take("cleanup", status) : { status, wakeIn: overdueCleanupMs };
  }

  switch (memory.phase) {
    case "up": {
      const run = `${id.slice(0, 12)}@${startedAt}`;
      if (crashes === 0) return { status: { hash, digest, state: "running", run } };
      const status = unlessLooping({ hash, digest, state: "running", run, reason: `restarted: ${describeExit(exit)}` });
      return { status, wakeIn: longRunMs - elapsed(startedAt, now) };
    }
    case "stopped":
      return { status: { hash, digest, state: "stopped", reason: "stopped on the device" } };
    case "ended":
      return { status: { ...endedStatus(hash, exit, container.outOfMemory), digest } };
    case "held":
    case "due": {
      if (crashes > 0) {
        const wakeIn = backoff(crashes, 100, 60_000) - elapsed(memory.since, now);
        return wakeIn > 0 ? { status: crashing, wakeIn } : take("start", crashing, { ...memory, phase: "due" });
      }
      const reason = unmetDependency(situation.settings, situation.neighbours);
      if (reason) return { status: { hash, digest, state: "waiting", reason } };
      return take("start", { hash, digest, state: "starting" });
    }
  }
}
