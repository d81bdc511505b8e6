import { backoff } from "../../core/backoff.ts";
import { elapsed } from "./memory.ts";
import type { Plan, Setback, Situation, Status, Step } from "./situation.ts";

export function retryIn({ failures, at }: Setback, now: number): number {
  return backoff(failures, 1000, 300_000) - elapsed(at, now);
}

export function retrying(status: Status, { failures, reason }: Setback): Status {
  return { ...status, state: "retrying", reason, failures };
}

/** Takes the step, unless its last failure is too recent. Until it succeeds, the status is that failure. */
export function attempt(step: Step, status: Status, { setbacks, now }: Situation): Plan {
  const setback = setbacks[step.concern];
  if (!setback) return { status, step };
  const wakeIn = retryIn(setback, now);
  return { status: retrying(status, setback), ...(wakeIn > 0 ? { wakeIn } : { step }) };
}
