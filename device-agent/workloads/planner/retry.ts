import { backoff } from "../../../core/util/backoff.ts";
import { elapsed } from "../checkpoint/checkpoint.ts";
import type { Plan, PlanInput, RetryState, Step, WorkerStatus } from "./types.ts";

export function retryIn({ failures, at }: RetryState, now: number): number {
  return backoff(failures, 1000, 300_000) - elapsed(at, now);
}

export function retrying(status: WorkerStatus, { failures, reason }: RetryState): WorkerStatus {
  return { ...status, state: "retrying", reason, failures };
}

/** Takes the step, unless its last failure is too recent. Until it succeeds, the status is that failure. */
export function withRetryBackoff(step: Step, status: WorkerStatus, { retries, now }: PlanInput): Plan {
  const retry = retries[step.retryKey];
  if (!retry) return { status, step };
  const wakeIn = retryIn(retry, now);
  return { status: retrying(status, retry), ...(wakeIn > 0 ? { wakeIn } : { step }) };
}
