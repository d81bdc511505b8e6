/** Judges how far an unconfirmed update has come, from the workloads that it changes. */

import { classifyWorkload } from "../../core/protocol/condition.ts";
import type { UpdateSpec } from "../../core/protocol/spec.ts";
import type { WorkloadReport } from "../../core/protocol/status.ts";
import { shorten } from "../../core/util/text.ts";
import type { UpdateRecord } from "./update-record.ts";

/** A row is absent once a removed workload is gone. `previousHash` and `hash` are absent if that revision lacks it. */
export type ChangedWorkload = {
  name: string;
  previousHash: string | undefined;
  hash: string | undefined;
  containerHash: string | undefined;
  row: WorkloadReport | undefined;
};

/** The timer starts when the first container is replaced, so a slow download does not use it up. */
export function hasBegun({ previousHash, containerHash, row }: ChangedWorkload): boolean {
  return row?.state !== "pending" && containerHash !== previousHash;
}

export function hasCrashed({ hash, containerHash, row }: ChangedWorkload): boolean {
  return containerHash === hash && row?.hash === hash && (row?.restarts ?? 0) > 0;
}

function readiness({ hash, row }: ChangedWorkload): "ready" | "stopped" | "unready" {
  if (!row || row.hash !== hash) return row || hash ? "unready" : "ready";
  const { type, reason } = classifyWorkload(row);
  // A release that was crashing when it was stopped is reverted like any other that fails.
  if ((reason === "Stopped" && !row.failures) || row.outdated) return "stopped";
  return type === "Ready" ? "ready" : "unready";
}

/** Returns `stopped` if all that keeps the update from being healthy is a stop or a drain. */
export function updateReadiness(changed: readonly ChangedWorkload[]): "ready" | "stopped" | "unready" {
  const states = changed.map(readiness);
  return states.includes("unready") ? "unready" : states.includes("stopped") ? "stopped" : "ready";
}

/**
 * Returns how long the workloads must be ready to count as healthy. A release can cut the link some time after it starts,
 * so that is the soak time. It is shortened as needed to leave a quarter of the time for the control plane's answer.
 * An update that has crashed is not credited with the time that it has used, or its last short run would confirm it.
 */
export function requiredReadyMs(
  { soakMs, withinMs }: UpdateSpec,
  record: UpdateRecord,
  spentWhenReadyMs: number,
): number {
  const availableMs = withinMs * 0.75 - (record.hasCrashed ? 0 : spentWhenReadyMs);
  const minimumMs = Math.min(1000, withinMs / 4);
  return Math.ceil(Math.max(Math.min(soakMs, availableMs), minimumMs));
}

export function explainRevert({ withinMs }: UpdateSpec, changed: readonly ChangedWorkload[]): string {
  const limit = `within ${withinMs / 1000} s`;
  const unready = changed.find((workload) => readiness(workload) === "unready");
  if (!unready) return `the control plane did not confirm the update ${limit}`;
  const { name, row } = unready;
  return shorten(`${name} was not healthy ${limit} (${row?.reason ?? row?.state ?? "pending"})`, 300);
}
