import { defaultHealthcheck } from "../../../core/documents/workload/policies.ts";
import { backoff } from "../../../core/util/backoff.ts";
import type { Healthcheck } from "../desired.ts";

/** Of one run. `countedAt` and every other time here are milliseconds since the checks began. */
export type Health = {
  status: "starting" | "healthy" | "unhealthy";
  reason: string;
  failures: number;
  countedAt: number;
  checks: number;
};

export function initialHealth(wasHealthy: boolean): Health {
  return { status: wasHealthy ? "healthy" : "starting", reason: "", failures: 0, countedAt: 0, checks: 0 };
}

/** `failure` is absent for a check that passed. While it is starting, only one failure an interval counts. */
export function afterCheck(health: Health, check: Healthcheck, failure: string | undefined, at: number): Health {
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

/** Sooner while it is starting, so that what waits for it need not sit out a long interval. */
export function nextCheckIn(
  { status, checks }: Health,
  { interval = defaultHealthcheck.interval }: Healthcheck,
): number {
  return status === "starting" ? backoff(checks, Math.min(250, interval), Math.min(interval, 5000)) : interval;
}
