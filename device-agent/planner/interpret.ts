import { type Container, policyWouldRestart } from "./container.ts";
import { elapsed, isTracked, longRunMs, type Memory, type Tracked } from "./memory.ts";

/** `lastExit` comes from podman's events: a container that has been restarted no longer shows it. */
export type Moment = { now: number; boot: string; lastExit?: number };

/** Podman notes a start after the fact, so a very short run can seem to end before it began. */
const startLagMs = 50;
const killedBySignal = [137, 143];

function enter(memory: Tracked, phase: Tracked["phase"], now: number): Tracked {
  return memory.phase === phase ? memory : { ...memory, phase, since: now };
}

function vanished(memory: Memory | undefined, now: number): Memory | undefined {
  if (memory?.phase === "removing") return memory.keepStopped ? { phase: "replacing-stopped" } : undefined;
  if (!isTracked(memory)) return memory;
  // `podman rm -f` on a running job looks for a moment like a job that failed.
  const killed = killedBySignal.includes(Number(memory.exit)) && elapsed(memory.since, now) < 2000;
  return memory.phase === "ended" && !killed ? { phase: "cleared", hash: memory.hash, exit: memory.exit } : undefined;
}

function adopt(before: Memory | undefined, { id, hash }: Container, { now, boot }: Moment): Tracked {
  const phase = before?.phase === "replacing-stopped" ? "stopped" : "due";
  return { phase, since: now, container: id, hash, boot, startedAt: 0, restartCount: 0, crashes: 0, restarts: 0 };
}

/** Takes in the starts that have happened since the last look. */
function countRuns(memory: Tracked, container: Container, now: number): Tracked {
  const { startedAt, restartCount } = container;
  if (startedAt === memory.startedAt) return { ...memory, restartCount };
  const afresh = memory.phase === "stopped" || memory.phase === "ended";
  const known = afresh || restartCount < memory.restartCount ? 0 : memory.restartCount;
  const base = afresh ? { ...memory, crashes: 0, restarts: 0, exit: undefined } : memory;
  const added = restartCount - known;
  return {
    ...(memory.phase === "holding" ? base : enter(base, "up", now)),
    startedAt,
    restartCount,
    crashes: base.crashes + added,
    restarts: base.restarts + added,
  };
}

function judgeExit(memory: Tracked, container: Container, byPerson: boolean, now: number): Tracked {
  const exited = { ...memory, exit: container.exitCode };
  if (byPerson) return enter(exited, "stopped", now);
  if (!policyWouldRestart(container)) return enter(exited, "ended", now);
  // Podman should have restarted it, and could not.
  return enter({ ...exited, crashes: memory.crashes + 1 }, "due", now);
}

function afterReboot(memory: Tracked, container: Container, now: number): Tracked {
  const { state, finishedAt, startedAt, policy, stoppedByUser } = container;
  let next = memory;
  if (memory.phase === "up") {
    // In doubt it was the shutdown that ended it, and not a person.
    if (state === "exited" && finishedAt > startedAt - startLagMs) {
      next = judgeExit(memory, container, stoppedByUser ?? false, now);
    } else next = enter({ ...memory, exit: "reboot" }, policy.name === "no" ? "ended" : "due", now);
  }
  const stays = next.phase === "ended" || (next.phase === "stopped" && (policy.name !== "always" || startedAt === 0));
  return { ...(stays ? next : enter(next, "due", now)), crashes: 0 };
}

function whileDown(memory: Tracked, container: Container, { now, lastExit }: Moment): Tracked {
  const { state, policy } = container;
  if (memory.phase === "up") {
    // Podman's run-time state was cleared under it, which is what a reboot does.
    if (state !== "exited" || container.finishedAt === 0) return afterReboot(memory, container, now);
    return judgeExit(memory, container, container.stoppedByUser ?? true, now);
  }
  if (memory.phase !== "holding" && memory.phase !== "held") return memory;
  if (policy.name === "on-failure") {
    // The run that was to be cut short may have been the one that succeeded.
    if (lastExit === 0) return enter({ ...memory, exit: 0 }, "ended", now);
    if (memory.restarts >= (policy.limit ?? Number.POSITIVE_INFINITY)) return enter(memory, "ended", now);
  }
  // Only `podman stop` takes a container that is ready to `exited`. A late clean-up takes it to `created`.
  if (memory.phase === "held" && state === "exited") return enter(memory, "stopped", now);
  return enter(memory, state === "ready" ? "held" : "holding", now);
}

/** Works out what has happened to a workload's container since `before`, and by whose hand. */
export function interpret(
  before: Memory | undefined,
  container: Container | undefined,
  moment: Moment,
): Memory | undefined {
  const { now, boot, lastExit } = moment;
  if (!container) return vanished(before, now);
  if (before?.phase === "removing" && before.container === container.id) return before;
  const known = isTracked(before) && before.container === container.id ? before : adopt(before, container, moment);
  let memory = { ...countRuns(known, container, now), boot };
  if (memory.phase === "up" && memory.crashes > 0) memory = { ...memory, exit: lastExit ?? memory.exit };

  if (container.state === "running") {
    if (elapsed(container.startedAt, now) >= longRunMs) return enter({ ...memory, crashes: 0 }, "up", now);
    return memory.phase === "holding" ? memory : enter(memory, "up", now);
  }
  if (known.boot !== boot) return afterReboot(memory, container, now);
  return ["created", "ready", "exited"].includes(container.state) ? whileDown(memory, container, moment) : memory;
}
