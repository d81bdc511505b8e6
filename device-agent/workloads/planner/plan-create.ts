import { type Container, isAlive, outgoingSuffix } from "../container.ts";
import type { WorkloadSpec } from "../desired.ts";
import { canHandOver } from "./hand-over.ts";
import { keepOldRunning } from "./plan-existing.ts";
import { planRemove } from "./plan-stop.ts";
import { retryIn, retrying, withRetryBackoff } from "./retry.ts";
import { blocksAnotherWorkload, findClaimOwner, unmetDependency } from "./start-order.ts";
import { endedStatus, waiting } from "./statuses.ts";
import { pendingPulls, stopOrderBlocker, stopsBeforePull, workloadsToStop } from "./stop-order.ts";
import type { Plan, PlanInput, WorkerStatus } from "./types.ts";

const lockPollMs = 1500;

export function planPull({ hash }: WorkloadSpec, input: PlanInput): Plan {
  const { pull, start } = input.retries;
  const retry = pull ?? start;
  const pulling: WorkerStatus = { hash, state: "pulling" };
  const status = retry ? retrying(pulling, retry) : pulling;
  const wakeIn = pull ? retryIn(pull, input.now) : 0;
  return keepOldRunning(wakeIn > 0 ? { status, wakeIn, image: "later" } : { status, image: "pull" }, input);
}

function waitFor(reason: string, { hash }: WorkloadSpec, input: PlanInput, wakeIn?: number): Plan {
  return keepOldRunning({ status: waiting(hash, reason), wakeIn }, input);
}

/** Takes `go` unless the old container has its lock file, and with the lock so that it cannot get it meanwhile. */
function unlessLocked(old: Container, spec: WorkloadSpec, input: PlanInput, go: (lock?: Container) => Plan): Plan {
  if (spec.override.forced || spec.override.stopped || old.state !== "running") return go();
  return old.locked ? waitFor("held off by its lock file; --force overrides that", spec, input, lockPollMs) : go(old);
}

function replace(old: Container, spec: WorkloadSpec, input: PlanInput): Plan {
  return unlessLocked(old, spec, input, (lock) => {
    const turn = isAlive(old) && stopOrderBlocker(input);
    return turn ? waitFor(turn, spec, input) : planRemove(old, input, lock);
  });
}

function create(spec: WorkloadSpec, staysStopped: boolean, input: PlanInput): Plan {
  const operation = { type: staysStopped ? "create" : "run", spec } as const;
  return withRetryBackoff({ operation, retryKey: "start" }, { hash: spec.hash, state: "starting" }, input);
}

function handOver(old: Container, spec: WorkloadSpec, input: PlanInput): Plan {
  if (old.name.endsWith(outgoingSuffix)) return create(spec, false, input);
  const operation = { type: "rename", container: old, name: old.name + outgoingSuffix } as const;
  return unlessLocked(old, spec, input, (lock) =>
    withRetryBackoff({ operation, retryKey: "stop", lock }, { hash: spec.hash, state: "starting" }, input),
  );
}

/** By default: pull, wait for the deployment's other pulls and for what it depends on, stop the old one, create. */
export function planCreate(spec: WorkloadSpec, input: PlanInput): Plan {
  const { container: old, checkpoint, peers, settings } = input;
  if (checkpoint?.phase === "completedAndRemoved" && checkpoint.hash === spec.hash)
    return { status: endedStatus(spec.hash, checkpoint.exit) };
  if (old && stopsBeforePull(settings)) return replace(old, spec, input);
  if (!input.imageReady) return planPull(spec, input);
  const sibling = isAlive(old) && pendingPulls(peers).get(spec.deployment ?? "");
  if (sibling) return waitFor(`waiting for the image of ${sibling}`, spec, input);

  const staysStopped =
    spec.override.stopped || checkpoint?.phase === "stopped" || checkpoint?.phase === "replacingStopped";
  const dependency = !staysStopped && unmetDependency(settings, peers);
  if (dependency) {
    // What it depends on is being replaced too, and stops after it; or is waiting for the old container's port.
    const goesFirst = old && (workloadsToStop(input).has(input.name) || blocksAnotherWorkload(old, input));
    return goesFirst ? replace(old, spec, input) : waitFor(dependency, spec, input);
  }

  const holder = findClaimOwner(spec.claims, input);
  if (old && !holder && canHandOver(old, spec)) return handOver(old, spec, input);
  // Two workloads may be swapping ports, so the old container goes as soon as the holder is able to go too.
  if (old && !holder?.awaitsImage && !holder?.locked) return replace(old, spec, input);
  if (!holder) return create(spec, staysStopped, input);
  return waitFor(`waiting for the old container of ${holder.name} to give up its name or port`, spec, input);
}
