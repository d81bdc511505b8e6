/**
 * Decides when a workload that has crashed counts as recovered.
 *
 * The backoff resets after a run of ten seconds, but a container that crashes every 15 seconds is still failing. A streak
 * therefore counts failures until a run has lasted several times as long as the recent runs that failed. A workload that
 * recovers from a fast loop is healthy again within seconds, and no workload has to wait for more than ten minutes.
 */
import { stableRunMs, type TrackedCheckpoint } from "./checkpoint.ts";

type Streak = TrackedCheckpoint["streak"];

/** Kubernetes resets its crash backoff after the same time. */
const maxRecoveryMs = 600_000;
const recoveryFactor = 3;

/** Adds `count` failed runs, which lasted `runMs` on average. */
export function extendStreak(streak: Streak, count: number, runMs: number): Streak {
  if (runMs >= maxRecoveryMs) return { failures: 1, runMs: 0 };
  // An earlier run counts half as much with each failure, so that one long run does not prolong a fast loop.
  const earlierMs = (streak?.runMs ?? 0) / 2 ** count;
  return { failures: (streak?.failures ?? 0) + count, runMs: Math.round(Math.max(runMs, earlierMs)) };
}

/** Returns how long the current run has to last to end the streak. */
export function recoveryMs({ streak }: TrackedCheckpoint): number {
  return Math.min(Math.max((streak?.runMs ?? 0) * recoveryFactor, stableRunMs), maxRecoveryMs);
}

/** Returns the number of consecutive failures, in a fast loop or a slow one. */
export function countFailures({ crashes, streak }: TrackedCheckpoint): number {
  return Math.max(crashes, streak?.failures ?? 0);
}
