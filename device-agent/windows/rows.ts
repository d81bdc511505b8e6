import { keepsFailing } from "../../core/protocol/condition.ts";
import type { WorkloadReport } from "../../core/protocol/status.ts";
import type { Container } from "../workloads/container.ts";
import type { WorkloadSpec } from "../workloads/desired.ts";
import type { WorkerStatus } from "../workloads/planner/types.ts";
import { isInspected } from "../workloads/run-details.ts";

/** A job that has ended or is between two runs needs no window, and nor does a workload that cannot be created. */
export function isInUse({ state, reasonCode }: WorkloadReport, container: Container | undefined): boolean {
  if (!container) return state === "starting";
  return container.state === "running" || (state !== "succeeded" && state !== "failed" && reasonCode !== "Scheduled");
}

export type HeldChange = {
  /** Says what the change waits for. Its hash is the one in the spec. */
  status: WorkerStatus;
  opensAt: number | undefined;
  /** The input hash of the workload that stays in place, if there is one. */
  keptHash: string | undefined;
  /** That workload, unless the agent has lost its record. */
  keptSpec: WorkloadSpec | undefined;
  isRemoval: boolean;
  isDraining: boolean;
};

/** Turns the row of the workload that stays in place into a row about the change that waits. */
export function describeHeld(
  row: WorkloadReport,
  { status, opensAt, keptHash, keptSpec, isRemoval, isDraining }: HeldChange,
): WorkloadReport {
  const { lacks, state, reason, reasonCode, failures, ...facts } = row;
  const own = lacks
    ? { state: facts.runningImage ? ("running" as const) : state }
    : { state, reason, reasonCode, failures };
  const settings = isRemoval ? { drainPolicy: keptSpec?.settings.drain, stopped: keptSpec?.override.stopped } : {};
  const kept = keptHash === undefined ? undefined : { hash: keptHash, ...own, ...settings };
  const { hash } = status;
  if (isDraining) return { ...row, hash, outdated: kept && true, deferral: { kept } };
  if (!isInspected(row)) return { ...row, hash, deferral: { kept } };
  // A stop outlasts an update, so the row goes on showing it. It does not outlast a removal.
  if (state === "stopped" && !isRemoval) {
    const held = `its container still has ${keptSpec?.images.join(", ") ?? "its old inputs"}`;
    const change = `the update is ${status.state === "retrying" ? "failing: " : ""}${status.reason ?? status.state}`;
    return { ...row, hash, reason: `${reason ?? state}; ${held}, and ${change}`, deferral: { kept } };
  }
  const trouble = keepsFailing(row) ? `; the current container keeps failing (${reason})` : "";
  return { ...facts, ...status, reason: status.reason && status.reason + trouble, deferral: { opensAt, kept } };
}
