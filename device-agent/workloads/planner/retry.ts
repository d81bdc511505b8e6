import type { ReasonCode } from "../../../core/protocol/reasons.ts";
import { backoff } from "../../../core/util/backoff.ts";
import { errorMessage } from "../../../core/util/errors.ts";
import { isDiskFull } from "../../host/disk-full.ts";
import type { Plan, PlanInput, RetryState, Step, WorkerStatus } from "./types.ts";

/** `reason` is used unless the error says that the disk is full. */
export function countFailure(
  last: RetryState | undefined,
  error: unknown,
  reason: ReasonCode,
  monotonicNow: number,
): RetryState {
  return {
    failures: (last?.failures ?? 0) + 1,
    reason: isDiskFull(error) ? "DiskFull" : reason,
    message: errorMessage(error),
    at: monotonicNow,
  };
}

/** Returns the milliseconds until the next attempt, which are zero or negative if it is due. */
export function retryIn({ failures, at }: RetryState, monotonicNow: number): number {
  return backoff(failures, 1000, 300_000) - (monotonicNow - at);
}

export function retryingStatus(status: WorkerStatus, { failures, reason, message }: RetryState): WorkerStatus {
  return { ...status, state: "retrying", reason: message, reasonCode: reason, failures };
}

/** Plans the step unless it is still backing off from a failure. The status shows that failure until it succeeds. */
export function withRetryBackoff(step: Step, status: WorkerStatus, { retries, monotonicNow }: PlanInput): Plan {
  const retry = retries[step.retryKey];
  if (!retry) return { status, step };
  const wakeIn = retryIn(retry, monotonicNow);
  return { status: retryingStatus(status, retry), ...(wakeIn > 0 ? { wakeIn } : { step }) };
}
