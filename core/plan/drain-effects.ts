/**
 * Works out which containers a drain stops, and which ones its end starts. A drain changes no workload's inputs, so
 * these are not among the target's workload changes.
 */

import * as z from "zod";
import { type DrainPolicy, isJob } from "../documents/workload/policies.ts";
import { findWindows } from "../protocol/windows.ts";
import { awaitsRemoval, withKeptContainers } from "../status/deferral.ts";
import { type DeviceRecord, lastStatus } from "../status/device-record.ts";
import type { WorkloadStatus } from "../status/device-status.ts";
import { mayBeRunning } from "../status/running-container.ts";
import type { WorkloadChange } from "../target/diff.ts";
import { findPlacement, type Target } from "../target/target.ts";

export const DrainEffect = z.object({
  workload: z.string(),
  deployment: z.string(),
  action: z.enum(["stop", "start"]),
  cause: z.string(),
});
export type DrainEffect = z.infer<typeof DrainEffect>;

type Effect = Pick<DrainEffect, "action" | "cause">;

/** A workload that a drain acts on. `before` and `after` are its drain policies around the change. */
type Subject = { name: string; deployment: string; before?: DrainPolicy; after?: DrainPolicy };

function isHeldDown({ drain }: Target, policy: DrainPolicy = "stop"): boolean {
  return drain !== undefined && policy === "stop";
}

/** A container in a crash loop is often between two runs, and is stopped all the same. */
function isLive(row: WorkloadStatus): boolean {
  return mayBeRunning(row) || row.state === "starting" || (row.state === "retrying" && row.exit !== undefined);
}

/** A draining device reports a workload without a container as stopped. */
export function hasNeverStarted(row: WorkloadStatus | undefined): boolean {
  return row?.state === "stopped" && row.digest === undefined && row.exit === undefined;
}

/** Returns text such as "after 1800 s" if the change gives the device's drain a new deadline. */
export function describeNewDeadline(before: Target, after: Target): string | undefined {
  const force = after.drain?.force;
  return force && force.id !== before.drain?.force?.id ? `after ${force.afterMs / 1000} s` : undefined;
}

/** Returns the workloads that the device has before and after the change, except those that a person has stopped. */
function listSubjects(record: DeviceRecord, after: Target): Subject[] {
  const placed = after.placements.flatMap(({ name, deployment, resolved, override }) => {
    const old = findPlacement(record.target, name);
    if (!old || override?.stopped) return [];
    return { name, deployment, before: old.resolved.settings.drain, after: resolved.settings.drain };
  });
  const leaving = (record.status.report?.workloads ?? []).flatMap(({ name, deferral }) => {
    const { drainPolicy, stopped } = deferral?.kept ?? {};
    const deployment = awaitsRemoval(record, name) && findWindows(record.target.windows, name)?.deployment;
    return deployment && !stopped ? { name, deployment, before: drainPolicy, after: drainPolicy } : [];
  });
  return [...placed, ...leaving];
}

function effectOn(record: DeviceRecord, after: Target, subject: Subject): Effect | undefined {
  const { target: before } = record;
  const row = lastStatus(record, subject.name);
  if (!row) return undefined;
  const [wasHeldDown, isNowHeldDown] = [isHeldDown(before, subject.before), isHeldDown(after, subject.after)];
  if (isNowHeldDown) return !wasHeldDown && isLive(row) ? { action: "stop", cause: "the drain stops it" } : undefined;

  const deadline = describeNewDeadline(before, after);
  if (deadline && isJob(subject.after) && isLive(row))
    return { action: "stop", cause: `a job, if it still runs ${deadline}` };
  const wasStopped = wasHeldDown && (row.state === "stopped" || row.state === "stopping");
  const isReleased = hasNeverStarted(row) ? before.drain && !after.drain : wasStopped;
  return isReleased ? { action: "start", cause: "the drain no longer stops it" } : undefined;
}

/** Leaves out the workloads whose container `changes` already creates, replaces, stops or starts. */
export function listDrainEffects(
  record: DeviceRecord,
  after: Target,
  changes: readonly WorkloadChange[],
): DrainEffect[] {
  if (!record.target.drain && !after.drain) return [];
  const changed = new Set(changes.flatMap(({ workload, action }) => (action === "update" ? [] : workload)));
  const kept = withKeptContainers(record);
  return listSubjects(record, after).flatMap((subject) => {
    const effect = changed.has(subject.name) ? undefined : effectOn(kept, after, subject);
    return effect ? { workload: subject.name, deployment: subject.deployment, ...effect } : [];
  });
}
