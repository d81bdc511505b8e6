import { defaultHealthcheck } from "../../../core/documents/workload/policies.ts";
import { backoff } from "../../../core/util/backoff.ts";
import type { CheckTimes } from "./checks.ts";

/** The health of one run. All times in this module are milliseconds since the checks of that run began. */
export type Health = {
  status: "starting" | "healthy" | "unhealthy";
  reason: string;
  /** The end of the last failed check's output, with secrets masked. */
  output?: string;
  failures: number;
  countedAt: number;
  checks: number;
};

export function initialHealth(wasHealthy: boolean): Health {
  return { status: wasHealthy ? "healthy" : "starting", reason: "", failures: 0, countedAt: 0, checks: 0 };
}

/**
 * `failure` is undefined if the check passed. A starting container is checked more often than its interval, so only one
 * failure in each interval counts.
 */
export function afterCheck(health: Health, check: CheckTimes, failure: string | undefined, at: number): Health {
  const { interval, retries, startPeriod } = { ...defaultHealthcheck, ...check };
  const checks = health.checks + 1;
  if (failure === undefined) return { status: "healthy", reason: "", failures: 0, countedAt: at, checks };
  const excused = health.status === "starting" && (at < startPeriod || at - health.countedAt < interval);
  if (excused) return { ...health, reason: failure, checks };
  const failures = health.failures + 1;
  return {
    status: failures >= retries ? "unhealthy" : health.status,
    reason: failure,
    failures,
    countedAt: at,
    checks,
  };
}

/** A check that podman failed to run counts neither way. */
export function afterPodmanFailure(health: Health, message: string): Health {
  const reason = health.status === "starting" ? `podman could not run the check: ${message}` : health.reason;
  return { ...health, reason, checks: health.checks + 1 };
}

/** A starting container is checked more often, so that its dependents do not have to wait for a whole interval. */
export function nextCheckIn(
  { status, checks }: Health,
  { interval = defaultHealthcheck.interval }: CheckTimes,
): number {
  return status === "starting" ? backoff(checks, Math.min(250, interval), Math.min(interval, 5000)) : interval;
}
