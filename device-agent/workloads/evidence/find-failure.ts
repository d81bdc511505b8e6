import type { FailureEvidence } from "../../../core/protocol/status.ts";
import { isTracked, type WorkloadCheckpoint } from "../checkpoint/checkpoint.ts";
import { countFailures } from "../checkpoint/failure-streak.ts";
import { type Container, runId } from "../container.ts";
import type { Health } from "../health/health.ts";

export type Failure = {
  /** Differs from the key of the failure before it. */
  key: string;
  container: Container;
  /** The container is restarted, so the same failure may follow many times a second. */
  isCrash: boolean;
  evidence: Omit<FailureEvidence, "logs">;
};

/** Returns the failure that the workload's container is in, or has not yet recovered from. */
export function findFailure(
  container: Container | undefined,
  checkpoint: WorkloadCheckpoint | undefined,
  health: Health | undefined,
  now: number,
): Failure | undefined {
  if (!container || !isTracked(checkpoint)) return undefined;
  const { id, hash, finishedAt } = container;
  if (health?.status === "unhealthy") {
    const evidence = { at: now, hash, checkOutput: health.output };
    return { key: `${runId(container)} unhealthy`, container, isCrash: false, evidence };
  }
  const { phase, since, exit, restarts } = checkpoint;
  const exitCode = typeof exit === "number" ? exit : undefined;
  if (phase === "completed") {
    if (exit === 0) return undefined;
    // Podman has no finish time for a run that a reboot interrupted.
    const evidence = { at: exit === "reboot" ? since : finishedAt, hash, exitCode };
    return { key: `${runId(container)} completed`, container, isCrash: false, evidence };
  }
  const failures = countFailures(checkpoint);
  if (failures === 0 || exit === "unhealthy" || phase === "stopping" || phase === "stopped") return undefined;
  const evidence = { at: finishedAt || since, hash, exitCode };
  return { key: `${id} ${restarts} ${failures} ${exitCode}`, container, isCrash: true, evidence };
}
