import { isTracked, type TrackedCheckpoint } from "../checkpoint/checkpoint.ts";
import { type Container, isAlive, outgoingSuffix } from "../container.ts";
import type { Desired, WorkloadSpec } from "../desired.ts";
import { handOverUnderWay } from "./hand-over.ts";
import { planCreate, planPull } from "./plan-create.ts";
import { planBeforeDeviceDeletion, planDuringDrain } from "./plan-drain.ts";
import { keepOldRunning, planExisting } from "./plan-existing.ts";
import { planRemove } from "./plan-stop.ts";
import { retrying, withRetryBackoff } from "./retry.ts";
import { waiting } from "./statuses.ts";
import { stopOrderBlocker } from "./stop-order.ts";
import { earliest, type Plan, type PlanInput } from "./types.ts";

function planDelete(container: Container, input: PlanInput): Plan {
  const retiring = input.drain && planBeforeDeviceDeletion(container, input, input.drain);
  if (retiring) return retiring;
  const turn = isAlive(container) && stopOrderBlocker(input);
  return turn ? { status: waiting(container.hash, turn) } : planRemove(container, input);
}

function planCurrent(container: Container, checkpoint: TrackedCheckpoint, spec: WorkloadSpec, input: PlanInput): Plan {
  const { hash, claims } = spec;
  const failed = input.retries.start;
  if (container.name === claims.name + outgoingSuffix) {
    // A hand-over was called off.
    const operation = { type: "rename", container, name: claims.name } as const;
    return withRetryBackoff({ operation, retryKey: "stop" }, { hash, state: "starting" }, input);
  }
  if (failed && failed.failures % 4 === 0 && container.startedAt === 0 && checkpoint.phase === "pendingStart") {
    // It may have been made badly, as when the power or the disk gave out half-way.
    const plan = planRemove(container, input);
    return { ...plan, status: retrying(plan.status, failed) };
  }
  return planExisting(container, checkpoint, "start", input);
}

function planPresent(desired: Desired, input: PlanInput): Plan {
  const { container, checkpoint, drain } = input;
  if (drain) return planDuringDrain(desired.hash, input, drain);
  if ("lacks" in desired) {
    const { hash, lacks } = desired;
    const status = { ...waiting(hash, `this device's agent is too old for ${lacks.join(", ")}`), lacks };
    return keepOldRunning({ status }, input);
  }
  if (input.mustPull) return planPull(desired, input);
  if (container?.hash === desired.hash && isTracked(checkpoint))
    return planCurrent(container, checkpoint, desired, input);
  return planCreate(desired, input);
}

/** The next step for one workload, and what to report of it meanwhile. Nothing, once nothing is left of it. */
export function plan(input: PlanInput): Plan | undefined {
  const { desired, container, checkpoint, strays } = input;
  if (container && (checkpoint?.phase === "removing" || container.state === "broken"))
    return planRemove(container, input);
  const handOver = handOverUnderWay(input);
  const stray = strays.find((candidate) => candidate !== handOver?.old);
  if (stray) return planRemove(stray, input);
  if (!desired) return container && planDelete(container, input);

  const next = planPresent(desired, input);
  if (!handOver) return next;
  const beside = { ...next.status, state: "starting", reason: "the old container is handing over" } as const;
  const status = next.status.state === "running" ? beside : next.status;
  return { ...next, status, wakeIn: earliest(next.wakeIn, handOver.wakeIn) };
}
