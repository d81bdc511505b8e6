import type { OperatorOverride } from "../../../core/protocol/overrides.ts";
import { enterPhase, isTracked, resetCounters, type WorkloadCheckpoint } from "./checkpoint.ts";

/** What `drover start` or `restart` makes of a workload's memory. The planner then does the rest. */
export function carryOut(
  kind: NonNullable<OperatorOverride["action"]>["kind"],
  checkpoint: WorkloadCheckpoint | undefined,
  now: number,
): WorkloadCheckpoint | undefined {
  if (checkpoint?.phase === "removing") return { ...checkpoint, keepStopped: false };
  if (!isTracked(checkpoint)) return undefined;
  // A container is tied to the image that it was made from, so a moved tag needs a new one.
  if (kind === "pull") return { phase: "removing", container: checkpoint.container, keepStopped: false };
  if (checkpoint.phase === "running" && kind === "start") return checkpoint;
  const isDown =
    checkpoint.phase === "pendingStart" || checkpoint.phase === "stopped" || checkpoint.phase === "completed";
  return isDown
    ? enterPhase(resetCounters(checkpoint), "pendingStart", now)
    : { ...resetCounters(checkpoint), phase: "stopping", next: "pendingStart" };
}
