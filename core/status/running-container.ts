/**
 * Works out from a workload's row whether a container runs, and which one.
 *
 * The agent of release 0.1.0 does not say. While it pulls or waits for an update, its row has the new input hash and
 * the old container's image digest. The control plane therefore notes, from one report to the next, which container
 * such a row has kept.
 */

import type { WorkloadReport } from "../protocol/status.ts";

/** `keptHash` is the input hash of the old container. It is null if that was not running, and absent if unknown. */
type Row = Omit<WorkloadReport, "lastFailure"> & { keptHash?: string | null };

/** A row that is retrying without an exit has failed to pull or to create its next container. */
function keepsOldContainer({ state, digest, exit, outdated }: Row): boolean {
  if (digest === undefined) return false;
  if (state === "running") return outdated === true;
  return state === "pending" || state === "pulling" || state === "waiting" || (state === "retrying" && !exit);
}

export function hasRunningContainer(row: Row): boolean {
  if (row.state === "running") return true;
  if (row.runningImage !== undefined) return row.runningImage !== null;
  return keepsOldContainer(row) && row.keptHash !== null;
}

/** A container that has just exited is reported as stopping, although podman may restart it a moment later. */
export function mayBeRunning(row: Row): boolean {
  return hasRunningContainer(row) || (row.state === "stopping" && row.runningImage === null);
}

/** Returns the input hash of the running container, if there is one and its hash is known. */
export function runningHash(row: Row): string | undefined {
  return row.state === "running" && !row.outdated ? row.hash : (row.keptHash ?? undefined);
}

export function inferKeptHash(row: Row, previous: Row | undefined): Row["keptHash"] {
  if (row.runningImage !== undefined || !keepsOldContainer(row) || !previous) return undefined;
  if (previous.digest !== row.digest) return undefined;
  const hasEnded = previous.state === "stopped" || previous.state === "succeeded" || previous.state === "failed";
  return hasEnded || previous.keptHash === null ? null : runningHash(previous);
}
