import { backoff } from "../../core/backoff.ts";
import { failuresInARow } from "../../core/protocol/messages.ts";
import { attempt } from "./attempt.ts";
import { type Container, hasRestartsLeft, runOf } from "./container.ts";
import { healthcheckOf, specOf } from "./desired.ts";
import { elapsed, enter, isTracked, longRunMs, type Tracked } from "./memory.ts";
import { type Concern, type Operation, type Plan, type Situation, type Status, sooner } from "./situation.ts";
import { unmetDependency } from "./start-order.ts";
import { describeExit, endedStatus, waiting } from "./statuses.ts";
import { halt, rest, restReason } from "./take-down.ts";

/** Podman restarts at once. Docker's first five pauses add up to three seconds, which is not worth a kill. */
const freeCrashes = 5;
/** Up to this `on-failure:N`, podman alone counts, and exactly. A back-off makes it lose count. */
const exactLimit = 10;
const youngRunMs = 1000;
const overdueCleanupMs = 5000;

/** Only a run that podman's policy has just begun is cut short, and never one that the agent or a person started. */
function needsBackoff({ policy, restartCount, startedAt }: Container, { crashes }: Tracked, now: number): boolean {
  const countsExactly = policy.name === "on-failure" && policy.limit !== undefined && policy.limit <= exactLimit;
  return crashes > freeCrashes && restartCount > 0 && elapsed(startedAt, now) < youngRunMs && !countsExactly;
}

function crashing({ hash, digest }: Container, { exit, crashes }: Tracked): Status {
  return { hash, digest, state: "retrying", reason: describeExit(exit), exit: describeExit(exit), failures: crashes };
}

/** A crash loop is one state, and not a report for each turn. */
function unlessLooping(status: Status, container: Container, memory: Tracked): Status {
  return memory.crashes >= failuresInARow ? crashing(container, memory) : status;
}

function running(container: Container, memory: Tracked, situation: Situation): Plan {
  const { hash, digest, startedAt } = container;
  const { crashes, restarts, exit } = memory;
  const status: Status = { hash, digest, state: "running", run: runOf(container) };
  if (restarts > 0 || exit !== undefined) Object.assign(status, { exit: describeExit(exit), restarts });
  if (crashes > 0) status.reason = `restarted: ${describeExit(exit)}`;

  if (healthcheckOf(situation.desired, hash)) {
    const { health } = situation;
    status.health = health?.status ?? (memory.healthyRun === startedAt ? "healthy" : "starting");
    if (status.health !== "healthy") status.reason = `not healthy${health?.reason ? `: ${health.reason}` : " yet"}`;
    if (status.health === "unhealthy" && hasRestartsLeft(container, restarts)) {
      const counts = { crashes: crashes + 1, restarts: restarts + 1, exit: "unhealthy" } as const;
      const intent: Tracked = { ...memory, ...counts, phase: "halting", next: "holding" };
      return halt(container, crashing(container, intent), situation, intent);
    }
  }
  const age = elapsed(startedAt, situation.now);
  const wakeIn = crashes > 0 && age < longRunMs ? longRunMs - age : undefined;
  if (status.health === "unhealthy") return { status, wakeIn };
  // Called running at once, it would pass for settled whenever the news of its next crash was late.
  if (crashes > 0 && crashes < failuresInARow && age < youngRunMs)
    return { status: { ...crashing(container, memory), restarts }, wakeIn: youngRunMs - age };
  return { status: unlessLooping(status, container, memory), wakeIn };
}

/** Keeps an existing container as its restart policy, its health and people want it. */
export function supervise(container: Container, memory: Tracked, concern: Concern, situation: Situation): Plan {
  const { hash, digest, state } = container;
  const { now } = situation;
  const looping = crashing(container, memory);
  const stopping = unlessLooping({ hash, digest, state: "stopping" }, container, memory);
  const take = (operation: Operation, status: Status, intent?: Tracked): Plan =>
    attempt({ operation, concern, intent }, status, situation);
  const spec = specOf(situation.desired);
  const start: Operation = { type: "start", container, spec: spec?.hash === hash ? spec : undefined };

  if (memory.phase === "halting") return halt(container, memory.next === "holding" ? looping : stopping, situation);
  const reason = restReason(situation);
  if (reason) return rest(container, memory, reason, situation);
  if (memory.phase === "holding") return take({ type: "hold", container }, looping, { ...memory, since: now });
  if (memory.phase === "up" && state !== "stopping" && needsBackoff(container, memory, now)) {
    return take({ type: "hold", container }, looping, enter(memory, "holding", now));
  }
  if (state === "dying" || state === "stopping") {
    // Podman's own clean-up process was killed, so nothing else will restart it.
    const overdue = state === "dying" && elapsed(container.finishedAt, now) >= overdueCleanupMs;
    return overdue ? take({ type: "cleanup", container }, stopping) : { status: stopping, wakeIn: overdueCleanupMs };
  }

  switch (memory.phase) {
    case "up":
      return running(container, memory, situation);
    case "stopped":
      return { status: { hash, digest, state: "stopped", reason: "stopped on the device" } };
    case "ended":
      return { status: { ...endedStatus(hash, memory.exit, container.outOfMemory), digest } };
    case "held":
    case "due": {
      if (memory.crashes > 0) {
        const wakeIn = backoff(memory.crashes, 100, 60_000) - elapsed(memory.since, now);
        return wakeIn > 0 ? { status: looping, wakeIn } : take(start, looping, { ...memory, phase: "due" });
      }
      const dependency = concern === "start" && unmetDependency(situation.settings, situation.peers);
      if (dependency) return { status: { ...waiting(hash, dependency), digest } };
      return take(start, { hash, digest, state: "starting" });
    }
  }
}

/** While the new container cannot come, the old one is looked after: through crashes, and through a reboot. */
export function keepingOld(plan: Plan, situation: Situation): Plan {
  const { container, memory } = situation;
  if (!container || !isTracked(memory) || container.startedAt === 0) return plan;
  const { step, wakeIn } = supervise(container, memory, "tend", situation);
  return { ...plan, status: { ...plan.status, digest: container.digest }, step, wakeIn: sooner(wakeIn, plan.wakeIn) };
}
