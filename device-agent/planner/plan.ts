import { defaultStopTimeout } from "../../core/model/workload.ts";
import { attempt, retryIn, retrying } from "./attempt.ts";
import type { Container } from "./container.ts";
import type { Spec } from "./desired.ts";
import { isTracked } from "./memory.ts";
import { departingHolder, isInTheWay, unmetDependency } from "./neighbours.ts";
import type { Plan, Situation, Status, Step } from "./situation.ts";
import { endedStatus, supervise } from "./supervise.ts";

function remove({ id, hash, digest }: Container, situation: Situation): Plan {
  const { desired, memory, settings } = situation;
  const operation = { type: "remove", id, timeout: settings.stopTimeout ?? defaultStopTimeout } as const;
  const step: Step = { operation, concern: "remove" };
  if (id === situation.container?.id && memory?.phase !== "removing") {
    step.intent = {
      phase: "removing",
      container: id,
      keepStopped: desired !== undefined && memory?.phase === "stopped",
    };
  }
  return attempt(step, { hash: desired?.hash ?? hash, digest, state: "stopping" }, situation);
}

/** While the new container cannot come, the old one is looked after: through crashes, and through a reboot. */
function keepOld(waiting: Plan & { status: Status }, situation: Situation): Plan {
  const { container, memory } = situation;
  if (!container || !isTracked(memory) || container.startedAt === 0) return waiting;
  const { step, wakeIn } = supervise(container, memory, "tend", { ...situation, settings: {} });
  const wakes = [wakeIn, waiting.wakeIn].filter((ms) => ms !== undefined);
  const status = { ...waiting.status, digest: container.digest };
  return { ...waiting, status, step, wakeIn: wakes.length > 0 ? Math.min(...wakes) : undefined };
}

function fetchImage({ hash }: Spec, situation: Situation): Plan {
  const { pull, start } = situation.setbacks;
  const setback = pull ?? start;
  const pulling: Status = { hash, state: "pulling" };
  const status = setback ? retrying(pulling, setback) : pulling;
  const wakeIn = pull ? retryIn(pull, situation.now) : 0;
  return keepOld(wakeIn > 0 ? { status, wakeIn } : { status, pull: true }, situation);
}

/** Pull, then wait for what it depends on, then stop the old container, then create. */
function bringUp(spec: Spec, situation: Situation): Plan {
  const { container: old, memory, neighbours } = situation;
  const { hash } = spec;
  if (memory?.phase === "cleared" && memory.hash === hash) return { status: endedStatus(hash, memory.exit) };
  if (!situation.imageReady) return fetchImage(spec, situation);

  const staysStopped = memory?.phase === "stopped" || memory?.phase === "replacing-stopped";
  const dependency = staysStopped ? undefined : unmetDependency(spec.settings, neighbours);
  if (dependency) {
    // What it waits for may itself be waiting for the old container's port.
    if (old && isInTheWay(old, neighbours)) return remove(old, situation);
    return keepOld({ status: { hash, state: "waiting", reason: dependency } }, situation);
  }

  const holder = departingHolder(spec.claims, neighbours);
  // Two workloads may be swapping ports, so the old container goes as soon as the holder is able to go too.
  if (old && (!holder?.desired || holder.imageReady)) return remove(old, situation);
  if (holder) {
    const reason = `waiting for the old container of ${holder.name} to give up its name or port`;
    return keepOld({ status: { hash, state: "waiting", reason } }, situation);
  }
  const operation = { type: staysStopped ? "create" : "run", spec } as const;
  return attempt({ operation, concern: "start" }, { hash, state: "starting" }, situation);
}

/** The next step for one workload, and what to report of it meanwhile. */
export function plan(situation: Situation): Plan {
  const { desired, container, memory, strays } = situation;
  if (container && (!desired || memory?.phase === "removing" || container.state === "removing")) {
    return remove(container, situation);
  }
  if (strays[0]) return remove(strays[0], situation);
  if (!desired) return {};
  if ("lacks" in desired) {
    const { hash, lacks } = desired;
    const reason = `this device's agent is too old for ${lacks.join(", ")}`;
    return keepOld({ status: { hash, state: "waiting", reason, lacks } }, situation);
  }
  if (container?.hash === desired.hash && isTracked(memory)) return supervise(container, memory, "start", situation);
  return bringUp(desired, situation);
}
