import { isJob } from "../../core/model/policies.ts";
import { type Container, isAlive } from "./container.ts";
import { specOf } from "./desired.ts";
import { isTracked, type Tracked } from "./memory.ts";
import type { Draining, Peer, Plan, Situation, Status } from "./situation.ts";
import { unmetDependency } from "./start-order.ts";
import { endedStatus, waiting } from "./statuses.ts";
import { supervise } from "./supervise.ts";

const drainedStatus = (hash: string): Status => ({ hash, state: "stopped", reason: "the device is draining" });

/** How a container that the drain does not stop holds it up, if it does. */
function holdOfJob(container: Container, memory: Tracked, situation: Situation, { force }: Draining): Status["drain"] {
  if (!isJob(situation.settings.drain) || force === "now" || container.startedAt === 0) return undefined;
  if (specOf(situation.desired)?.order.stopped) return undefined;
  // What a rerun depends on may have been drained already.
  const cannotStart = memory.phase === "due" && unmetDependency(situation.settings, situation.peers);
  if (memory.phase !== "ended" && memory.phase !== "stopped" && !cannotStart) return "waiting";
  if (situation.settings.drain === "wait-exit" || memory.exit === 0) return undefined;
  return force === "later" ? "waiting" : "failed";
}

function withHold(plan: Plan, drain: Status["drain"]): Plan {
  if (!drain) return plan;
  const { state, reason } = plan.status;
  const why = state === "running" ? "the drain waits for it to end" : `${reason ?? state}; the drain waits for it`;
  return { ...plan, status: { ...plan.status, drain, reason: why } };
}

/** Nothing, if there is no run to speak of. */
function drainOfRun(situation: Situation, drain: Draining): Plan | undefined {
  const { container, memory, settings } = situation;
  if (!container || !isTracked(memory))
    return memory?.phase === "cleared" ? { status: endedStatus(memory.hash, memory.exit) } : undefined;
  if (container.startedAt === 0) return undefined;
  const plan = supervise(container, memory, "start", situation);
  const hold = holdOfJob(container, memory, situation, drain);
  if (hold) return withHold(plan, hold);
  const stillToStop = settings.drain !== "keep" && isAlive(container);
  return stillToStop ? { ...plan, status: { ...plan.status, drain: "waiting" } } : plan;
}

/** A draining device creates and replaces nothing. It stops its services, and lets its jobs run to their end. */
export function whileDraining(hash: string, situation: Situation, drain: Draining): Plan {
  const plan = drainOfRun(situation, drain) ?? { status: drainedStatus(hash) };
  if (plan.status.hash === hash) return plan;
  const reason = plan.status.reason ?? "keeps its old inputs until the device is undrained";
  return { ...plan, status: { ...plan.status, hash, outdated: true, reason } };
}

function holdsUp({ settings, alive, status }: Peer): boolean {
  if (settings.drain === "keep") return false;
  return alive || status?.drain !== undefined || status?.state === "pending";
}

/**
 * For a device that is being deleted: what must happen before this container is removed. Ended jobs and what a drain
 * keeps go last, so that they are still there if a failed job makes the operator think again.
 */
export function beforeRetiring(container: Container, situation: Situation, drain: Draining): Plan | undefined {
  const { memory, settings, peers, name } = situation;
  if (!drain.retire || drain.force === "now" || !isTracked(memory) || (settings.drain ?? "stop") === "stop")
    return undefined;
  const hold = memory.phase !== "due" && holdOfJob(container, memory, situation, drain);
  if (hold) return withHold(supervise(container, memory, "tend", situation), hold);
  const other = peers.find((peer) => peer.name !== name && holdsUp(peer));
  return other && { status: waiting(container.hash, `waiting for ${other.name} to be drained`) };
}
