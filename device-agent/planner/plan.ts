import { attempt, retrying } from "./attempt.ts";
import { bringUp, fetchImage } from "./bring-up.ts";
import { type Container, isAlive, outgoingSuffix } from "./container.ts";
import type { Desired, Spec } from "./desired.ts";
import { beforeRetiring, whileDraining } from "./drain.ts";
import { handOverUnderWay } from "./hand-over.ts";
import { isTracked, type Tracked } from "./memory.ts";
import { type Plan, type Situation, sooner } from "./situation.ts";
import { waiting } from "./statuses.ts";
import { stopsAfter } from "./stop-order.ts";
import { keepingOld, supervise } from "./supervise.ts";
import { remove } from "./take-down.ts";

function depart(container: Container, situation: Situation): Plan {
  const retiring = situation.drain && beforeRetiring(container, situation, situation.drain);
  if (retiring) return retiring;
  const turn = isAlive(container) && stopsAfter(situation);
  return turn ? { status: waiting(container.hash, turn) } : remove(container, situation);
}

function maintain(container: Container, memory: Tracked, spec: Spec, situation: Situation): Plan {
  const { hash, claims } = spec;
  const failed = situation.setbacks.start;
  if (container.name === claims.name + outgoingSuffix) {
    // A hand-over was called off.
    const operation = { type: "rename", container, name: claims.name } as const;
    return attempt({ operation, concern: "stop" }, { hash, state: "starting" }, situation);
  }
  if (failed && failed.failures % 4 === 0 && container.startedAt === 0 && memory.phase === "due") {
    // It may have been made badly, as when the power or the disk gave out half-way.
    const plan = remove(container, situation);
    return { ...plan, status: retrying(plan.status, failed) };
  }
  return supervise(container, memory, "start", situation);
}

function pursue(desired: Desired, situation: Situation): Plan {
  const { container, memory, drain } = situation;
  if (drain) return whileDraining(desired.hash, situation, drain);
  if ("lacks" in desired) {
    const { hash, lacks } = desired;
    const status = { ...waiting(hash, `this device's agent is too old for ${lacks.join(", ")}`), lacks };
    return keepingOld({ status }, situation);
  }
  if (situation.mustPull) return fetchImage(desired, situation);
  if (container?.hash === desired.hash && isTracked(memory)) return maintain(container, memory, desired, situation);
  return bringUp(desired, situation);
}

/** The next step for one workload, and what to report of it meanwhile. Nothing, once nothing is left of it. */
export function plan(situation: Situation): Plan | undefined {
  const { desired, container, memory, strays } = situation;
  if (container && (memory?.phase === "removing" || container.state === "broken")) return remove(container, situation);
  const handOver = handOverUnderWay(situation);
  const stray = strays.find((candidate) => candidate !== handOver?.old);
  if (stray) return remove(stray, situation);
  if (!desired) return container && depart(container, situation);

  const next = pursue(desired, situation);
  if (!handOver) return next;
  const beside = { ...next.status, state: "starting", reason: "the old container is handing over" } as const;
  const status = next.status.state === "running" ? beside : next.status;
  return { ...next, status, wakeIn: sooner(next.wakeIn, handOver.wakeIn) };
}
