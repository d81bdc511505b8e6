import { attempt, retryIn, retrying } from "./attempt.ts";
import { type Container, isAlive, outgoingSuffix } from "./container.ts";
import type { Spec } from "./desired.ts";
import { canHandOver } from "./hand-over.ts";
import type { Plan, Situation, Status } from "./situation.ts";
import { departingHolder, isInTheWay, unmetDependency } from "./start-order.ts";
import { endedStatus, waiting } from "./statuses.ts";
import { goingDown, pendingPulls, stopsAfter, stopsBeforePull } from "./stop-order.ts";
import { keepingOld } from "./supervise.ts";
import { remove } from "./take-down.ts";

const lockPollMs = 1500;

export function fetchImage({ hash }: Spec, situation: Situation): Plan {
  const { pull, start } = situation.setbacks;
  const setback = pull ?? start;
  const pulling: Status = { hash, state: "pulling" };
  const status = setback ? retrying(pulling, setback) : pulling;
  const wakeIn = pull ? retryIn(pull, situation.now) : 0;
  return keepingOld(wakeIn > 0 ? { status, wakeIn, image: "later" } : { status, image: "pull" }, situation);
}

function waitFor(reason: string, { hash }: Spec, situation: Situation, wakeIn?: number): Plan {
  return keepingOld({ status: waiting(hash, reason), wakeIn }, situation);
}

/** Takes `go` unless the old container has its lock file, and with the lock so that it cannot get it meanwhile. */
function unlessLocked(old: Container, spec: Spec, situation: Situation, go: (lock?: Container) => Plan): Plan {
  if (spec.order.forced || spec.order.stopped || old.state !== "running") return go();
  return old.locked
    ? waitFor("held off by its lock file; --force overrides that", spec, situation, lockPollMs)
    : go(old);
}

function replace(old: Container, spec: Spec, situation: Situation): Plan {
  return unlessLocked(old, spec, situation, (lock) => {
    const turn = isAlive(old) && stopsAfter(situation);
    return turn ? waitFor(turn, spec, situation) : remove(old, situation, lock);
  });
}

function create(spec: Spec, staysStopped: boolean, situation: Situation): Plan {
  const operation = { type: staysStopped ? "create" : "run", spec } as const;
  return attempt({ operation, concern: "start" }, { hash: spec.hash, state: "starting" }, situation);
}

function handOver(old: Container, spec: Spec, situation: Situation): Plan {
  if (old.name.endsWith(outgoingSuffix)) return create(spec, false, situation);
  const operation = { type: "rename", container: old, name: old.name + outgoingSuffix } as const;
  return unlessLocked(old, spec, situation, (lock) =>
    attempt({ operation, concern: "stop", lock }, { hash: spec.hash, state: "starting" }, situation),
  );
}

/** By default: pull, wait for the deployment's other pulls and for what it depends on, stop the old one, create. */
export function bringUp(spec: Spec, situation: Situation): Plan {
  const { container: old, memory, peers, settings } = situation;
  if (memory?.phase === "cleared" && memory.hash === spec.hash) return { status: endedStatus(spec.hash, memory.exit) };
  if (old && stopsBeforePull(settings)) return replace(old, spec, situation);
  if (!situation.imageReady) return fetchImage(spec, situation);
  const sibling = isAlive(old) && pendingPulls(peers).get(spec.deployment ?? "");
  if (sibling) return waitFor(`waiting for the image of ${sibling}`, spec, situation);

  const staysStopped = spec.order.stopped || memory?.phase === "stopped" || memory?.phase === "replacing-stopped";
  const dependency = !staysStopped && unmetDependency(settings, peers);
  if (dependency) {
    // What it depends on is being replaced too, and stops after it; or is waiting for the old container's port.
    const goesFirst = old && (goingDown(situation).has(situation.name) || isInTheWay(old, situation));
    return goesFirst ? replace(old, spec, situation) : waitFor(dependency, spec, situation);
  }

  const holder = departingHolder(spec.claims, situation);
  if (old && !holder && canHandOver(old, spec)) return handOver(old, spec, situation);
  // Two workloads may be swapping ports, so the old container goes as soon as the holder is able to go too.
  if (old && !holder?.awaitsImage && !holder?.locked) return replace(old, spec, situation);
  if (!holder) return create(spec, staysStopped, situation);
  return waitFor(`waiting for the old container of ${holder.name} to give up its name or port`, spec, situation);
}
