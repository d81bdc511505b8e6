import { unhealthyExit } from "../../../core/protocol/messages.ts";
import type { Exit } from "../checkpoint/checkpoint.ts";
import type { WorkerStatus } from "./types.ts";

const causes = {
  reboot: "cut off by a reboot",
  unhealthy: unhealthyExit,
  drain: "cut off by a forced drain",
  removed: "removed during a drain",
};

export function describeExit(exit: Exit): string {
  if (exit === undefined) return "exited";
  return typeof exit === "number" ? `exited with code ${exit}` : causes[exit];
}

export function endedStatus(hash: string, exit: Exit, outOfMemory = false): WorkerStatus {
  if (exit === 0) return { hash, state: "succeeded" };
  const reason = describeExit(exit) + (outOfMemory ? ", out of memory" : "");
  return { hash, state: exit === "removed" ? "stopped" : "failed", reason, exit: describeExit(exit) };
}

export function waiting(hash: string, reason: string): WorkerStatus {
  return { hash, state: "waiting", reason };
}
