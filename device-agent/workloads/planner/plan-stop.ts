import { defaultStopTimeout, isJob } from "../../../core/documents/workload/policies.ts";
import { resetCounters, type TrackedCheckpoint } from "../checkpoint/checkpoint.ts";
import { type Container, isAlive } from "../container.ts";
import { asSupported } from "../desired.ts";
import { withRetryBackoff } from "./retry.ts";
import { endedStatus, waiting } from "./statuses.ts";
import { stopOrderBlocker } from "./stop-order.ts";
import type { Operation, Plan, PlanInput, Step, WorkerStatus } from "./types.ts";

const timeoutOf = ({ settings }: PlanInput): number => settings.stopTimeout ?? defaultStopTimeout;

/** At once. `lock` is for a replacement, which the workload may hold off. */
export function planRemove(container: Container, input: PlanInput, lock?: Container): Plan {
  const { desired, checkpoint } = input;
  const { id, hash, digest } = container;
  const step: Step = { operation: { type: "remove", container, timeout: timeoutOf(input) }, retryKey: "stop", lock };
  if (id === input.container?.id && checkpoint?.phase !== "removing") {
    step.intent = {
      phase: "removing",
      container: id,
      keepStopped: desired !== undefined && checkpoint?.phase === "stopped",
    };
  }
  return withRetryBackoff(step, { hash: desired?.hash ?? hash, digest, state: "stopping" }, input);
}

/** Goes on with a stop by the agent's hand, or with `intent` begins one. */
export function planStop(
  container: Container,
  status: WorkerStatus,
  input: PlanInput,
  intent?: TrackedCheckpoint,
): Plan {
  // In a crash loop, `stop` mostly meets it between two runs and does nothing.
  const looping = container.state === "dying" && container.restartCount > 0;
  const operation: Operation = looping
    ? { type: "initOnly", container }
    : { type: "stop", container, timeout: timeoutOf(input) };
  return withRetryBackoff({ operation, retryKey: "stop", intent }, status, input);
}

/** Says why the workload must not run, if an operator or a drain has it so. */
export function stopReason({ desired, settings, drain }: PlanInput): string | undefined {
  if (asSupported(desired)?.override.stopped) return 'stopped with "drover stop"';
  const goes = settings.drain !== "keep" && (!isJob(settings.drain) || drain?.force === "now");
  return drain && goes ? "the device is draining" : undefined;
}

/** Stops it in its turn and keeps it down, whoever starts it. It is due again as soon as the reason is gone. */
export function keepStopped(
  container: Container,
  checkpoint: TrackedCheckpoint,
  reason: string,
  input: PlanInput,
): Plan {
  const { hash, digest } = container;
  if (isAlive(container) || container.state === "ready") {
    const turn = stopOrderBlocker(input);
    if (turn) return { status: { ...waiting(hash, turn), digest } };
    const cutOff = isJob(input.settings.drain) && !asSupported(input.desired)?.override.stopped;
    const intent: TrackedCheckpoint = cutOff
      ? { ...checkpoint, phase: "stopping", next: "completed", exit: "drain" }
      : {
          ...resetCounters(checkpoint),
          phase: "stopping",
          next: checkpoint.phase === "completed" ? "completed" : "pendingStart",
          exit: checkpoint.exit,
        };
    return planStop(container, { hash, digest, state: "stopping" }, input, intent);
  }
  if (checkpoint.phase === "completed")
    return { status: { ...endedStatus(hash, checkpoint.exit, container.outOfMemory), digest } };
  return { status: { hash, digest, state: "stopped", reason } };
}
