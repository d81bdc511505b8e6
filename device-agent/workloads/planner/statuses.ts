import { legacyHealthCheckExit } from "../../../core/protocol/legacy-status.ts";
import type { ExitReason } from "../../../core/protocol/reasons.ts";
import type { Exit, TrackedCheckpoint } from "../checkpoint/checkpoint.ts";
import type { Container } from "../container.ts";
import type { Blocker, WorkerStatus } from "./types.ts";

type ExitFields = { exit: string; exitReason?: ExitReason };

const exitFields: Record<Extract<Exit, string>, ExitFields> = {
  reboot: { exit: "interrupted by a reboot", exitReason: "Reboot" },
  unhealthy: { exit: legacyHealthCheckExit, exitReason: "HealthCheckFailed" },
  drain: { exit: "interrupted by a forced drain", exitReason: "ForcedDrain" },
  removed: { exit: "removed during a drain", exitReason: "Removed" },
};

/** Returns the fields of a status that say how the last run ended. */
export function describeExit(exit: Exit): ExitFields {
  if (exit === undefined) return { exit: "exited" };
  return typeof exit === "number" ? { exit: `exited with code ${exit}` } : exitFields[exit];
}

export function completedStatus(hash: string, exit: Exit, outOfMemory = false): WorkerStatus {
  if (exit === 0) return { hash, state: "succeeded" };
  const fields = describeExit(exit);
  const reason = fields.exit + (outOfMemory ? ", out of memory" : "");
  if (exit === "removed") return { hash, state: "stopped", reason, ...fields };
  return { hash, state: "failed", reason, reasonCode: outOfMemory ? "OOMKilled" : "Error", ...fields };
}

export function crashLoopStatus({ hash, digest }: Container, { exit, crashes }: TrackedCheckpoint): WorkerStatus {
  const fields = describeExit(exit);
  const reasonCode = exit === "unhealthy" ? "Unhealthy" : "CrashLoopBackOff";
  return { hash, digest, state: "retrying", reason: fields.exit, reasonCode, ...fields, failures: crashes };
}

export function waitingStatus(hash: string, { reason, message }: Blocker): WorkerStatus {
  return { hash, state: "waiting", reason: message, reasonCode: reason };
}
