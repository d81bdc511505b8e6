/**
 * Decides whether a workload is OK, from the row that its agent reports. This is the only place that does.
 * `core/status/conditions.ts` adds what only the control plane knows.
 *
 * | Type          | Meaning                                                                         |
 * |---------------|---------------------------------------------------------------------------------|
 * | `Ready`       | It runs and is healthy, or it is a job that has succeeded or is scheduled.      |
 * | `Progressing` | It is on its way, or is waiting for something that may still happen.            |
 * | `Failed`      | It has ended badly, is unhealthy, or has failed `failureThreshold` times running. |
 * | `Blocked`     | Nothing will change until a person acts, as when it has been stopped.           |
 */

import * as z from "zod";
import type { DependencyCondition } from "../documents/workload/policies.ts";
import type { ReasonCode } from "./reasons.ts";
import type { WorkloadReport } from "./status.ts";

export const ConditionType = z.enum(["Ready", "Progressing", "Failed", "Blocked"]);
export type ConditionType = z.infer<typeof ConditionType>;

export type Classification = { type: ConditionType; reason: ReasonCode };

type Row = Omit<WorkloadReport, "name">;

/** A workload that is retrying counts as failed after this many consecutive failures. */
export const failureThreshold = 3;

export function keepsFailing(row: Row | undefined): boolean {
  return row?.state === "retrying" && (row.failures ?? 0) >= failureThreshold;
}

/** True if all that is left of the workload's change is to wait for a window. */
export function isDeferred({ state, reasonCode, deferral }: Row): boolean {
  return (
    deferral !== undefined &&
    state === "waiting" &&
    (reasonCode === "WaitingForWindow" || reasonCode === "WaitingForClock")
  );
}

const transitionalReasons = {
  pending: "Pending",
  pulling: "Pulling",
  starting: "Starting",
  stopping: "Stopping",
} as const;

/** With `countRestarts`, a container has also failed if it runs now but has been restarted too often, or as unhealthy. */
export function classifyWorkload(row: Row, countRestarts = false): Classification {
  const { state, health, reasonCode: reason = "Unknown" } = row;
  if (row.lacks?.length) return { type: "Blocked", reason: "AgentTooOld" };
  // The health and the restarts in such a row are those of the container that stays in place.
  if (row.deferral)
    return classifyWorkload({ hash: row.hash, state, reasonCode: row.reasonCode, failures: row.failures });
  if (countRestarts && row.job?.isFailing) return { type: "Failed", reason: "Error" };
  // A job that waits for the clock has its schedule and its image. The device reports the clock as a problem of its own.
  if (reason === "Scheduled" || (row.job && reason === "WaitingForClock"))
    return { type: "Ready", reason: "Scheduled" };
  if (health === "unhealthy") return { type: "Failed", reason: "Unhealthy" };
  if (state === "failed" || keepsFailing(row)) return { type: "Failed", reason };
  if (countRestarts && row.exitReason === "HealthCheckFailed") return { type: "Failed", reason: "Unhealthy" };
  if (countRestarts && (row.restarts ?? 0) >= failureThreshold) return { type: "Failed", reason: "CrashLoopBackOff" };
  // A stop does not clear a release that was crashing. Some podmans also show a crash before a power cut as a stop.
  if (countRestarts && state === "stopped" && row.failures) return { type: "Failed", reason: "CrashLoopBackOff" };
  switch (state) {
    case "running":
      return health === "starting"
        ? { type: "Progressing", reason: "HealthCheckPending" }
        : { type: "Ready", reason: "Running" };
    case "succeeded":
      return { type: "Ready", reason: "Completed" };
    case "stopped":
      return { type: "Blocked", reason: "Stopped" };
    case "waiting":
    case "retrying":
      return { type: "Progressing", reason };
    default:
      return { type: "Progressing", reason: row.reasonCode ?? transitionalReasons[state] };
  }
}

/** A container without a health check counts as healthy once it runs. */
export function meetsDependency(row: Row, condition: DependencyCondition): boolean {
  if (row.lacks) return false;
  // A scheduled job is `waiting` between its runs, so its last run says how it ended.
  const last = row.reasonCode === "Scheduled" ? row.job?.runs.at(-1) : undefined;
  if (last) return condition === (last.failure ? "failed" : last.exitCode === 0 ? "succeeded" : undefined);
  return condition === "healthy" ? classifyWorkload(row).reason === "Running" : row.state === condition;
}
