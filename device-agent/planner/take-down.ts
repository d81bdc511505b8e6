import { defaultStopTimeout, isJob } from "../../core/model/policies.ts";
import { attempt } from "./attempt.ts";
import { type Container, isAlive } from "./container.ts";
import { specOf } from "./desired.ts";
import { afresh, type Tracked } from "./memory.ts";
import type { Operation, Plan, Situation, Status, Step } from "./situation.ts";
import { endedStatus, waiting } from "./statuses.ts";
import { stopsAfter } from "./stop-order.ts";

const timeoutOf = ({ settings }: Situation): number => settings.stopTimeout ?? defaultStopTimeout;

/** At once. `lock` is for a replacement, which the workload may hold off. */
export function remove(container: Container, situation: Situation, lock?: Container): Plan {
  const { desired, memory } = situation;
  const { id, hash, digest } = container;
  const step: Step = { operation: { type: "remove", container, timeout: timeoutOf(situation) }, concern: "stop", lock };
  if (id === situation.container?.id && memory?.phase !== "removing") {
    step.intent = {
      phase: "removing",
      container: id,
      keepStopped: desired !== undefined && memory?.phase === "stopped",
    };
  }
  return attempt(step, { hash: desired?.hash ?? hash, digest, state: "stopping" }, situation);
}

/** Goes on with a stop by the agent's hand, or with `intent` begins one. */
export function halt(container: Container, status: Status, situation: Situation, intent?: Tracked): Plan {
  // In a crash loop, `stop` mostly meets it between two runs and does nothing.
  const looping = container.state === "dying" && container.restartCount > 0;
  const operation: Operation = looping
    ? { type: "hold", container }
    : { type: "stop", container, timeout: timeoutOf(situation) };
  return attempt({ operation, concern: "stop", intent }, status, situation);
}

/** Says why the workload must not run, if an operator or a drain has it so. */
export function restReason({ desired, settings, drain }: Situation): string | undefined {
  if (specOf(desired)?.order.stopped) return 'stopped with "drover stop"';
  const goes = settings.drain !== "keep" && (!isJob(settings.drain) || drain?.force === "now");
  return drain && goes ? "the device is draining" : undefined;
}

/** Stops it in its turn and keeps it down, whoever starts it. It is due again as soon as the reason is gone. */
export function rest(container: Container, memory: Tracked, reason: string, situation: Situation): Plan {
  const { hash, digest } = container;
  if (isAlive(container) || container.state === "ready") {
    const turn = stopsAfter(situation);
    if (turn) return { status: { ...waiting(hash, turn), digest } };
    const cutOff = isJob(situation.settings.drain) && !specOf(situation.desired)?.order.stopped;
    const intent: Tracked = cutOff
      ? { ...memory, phase: "halting", next: "ended", exit: "drain" }
      : { ...afresh(memory), phase: "halting", next: memory.phase === "ended" ? "ended" : "due", exit: memory.exit };
    return halt(container, { hash, digest, state: "stopping" }, situation, intent);
  }
  if (memory.phase === "ended") return { status: { ...endedStatus(hash, memory.exit, container.outOfMemory), digest } };
  return { status: { hash, digest, state: "stopped", reason } };
}
