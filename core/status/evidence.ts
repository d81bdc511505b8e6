/**
 * Decides what a device has proved. Time that passes after a report proves nothing, because the device may have crashed
 * or lost its link since. Only a report that was made after the required time counts.
 *
 * - An agent that sends `specMs` measures the time itself, on its monotonic clock.
 * - The agent of release 0.1.0 does not. An epoch is the time at which it was granted, so a report under that epoch was
 *   made after that time. The control plane therefore grants a new epoch once the required time has passed.
 */

import type { StoredReport } from "./device-status.ts";

/** These workloads must have been `Ready` for `readyMs`, and the device must have had its spec for `specMs`. */
export type Proof = { workloads: string[]; readyMs: number; specMs: number };

/** Requests any report at all. */
export const signOfLife: Proof = { workloads: [], readyMs: 0, specMs: 0 };

/**
 * Returns undefined if the report is that proof. Otherwise, it returns the earliest time at which the device can give
 * it, by the control plane's clock. The caller has checked that the workloads are `Ready`.
 */
export function proofDueAt(report: StoredReport, { workloads, readyMs, specMs }: Proof): number | undefined {
  const rows = readyMs > 0 ? report.workloads.filter(({ name }) => workloads.includes(name)) : [];
  if (report.specMs !== undefined) {
    const missingMs = Math.max(specMs - report.specMs, ...rows.map((row) => readyMs - (row.readyMs ?? 0)));
    return missingMs > 0 ? report.at + missingMs : undefined;
  }
  const dueAt = Math.max(
    specMs > 0 ? (report.revisionSince ?? report.at) + specMs : 0,
    ...rows.map((row) => (row.readySince ?? row.since) + readyMs),
  );
  return report.epoch < dueAt ? dueAt : undefined;
}
