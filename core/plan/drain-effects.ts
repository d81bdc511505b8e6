/**
 * Works out which containers a drain stops, and which ones its end starts. A drain changes no workload's inputs, so
 * these are not among the target's workload changes.
 */

import * as z from "zod";
import { isJob } from "../documents/workload/policies.ts";
import { type DeviceRecord, lastStatus } from "../status/device-record.ts";
import type { WorkloadStatus } from "../status/device-status.ts";
import { hasRunningContainer } from "../status/running-container.ts";
import type { WorkloadChange } from "../target/diff.ts";
import { findPlacement, type Placement, type Target } from "../target/target.ts";

export const DrainEffect = z.object({
  workload: z.string(),
  deployment: z.string(),
  action: z.enum(["stop", "start"]),
  cause: z.string(),
});
export type DrainEffect = z.infer<typeof DrainEffect>;

type Effect = Pick<DrainEffect, "action" | "cause">;

function isHeldDown({ drain }: Target, { resolved }: Placement): boolean {
  return drain !== undefined && (resolved.settings.drain ?? "stop") === "stop";
}

/** A container in a crash loop is often between two runs, and is stopped all the same. */
function isLive(row: WorkloadStatus): boolean {
  return hasRunningContainer(row) || row.state === "starting" || (row.state === "retrying" && row.exit !== undefined);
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

function effectOn(record: DeviceRecord, after: Target, placement: Placement): Effect | undefined {
  const { target: before } = record;
  const [old, row] = [findPlacement(before, placement.name), lastStatus(record, placement.name)];
  if (!old || !row || placement.override?.stopped) return undefined;
  const [wasHeldDown, isNowHeldDown] = [isHeldDown(before, old), isHeldDown(after, placement)];
  if (isNowHeldDown) return !wasHeldDown && isLive(row) ? { action: "stop", cause: "the drain stops it" } : undefined;

  const deadline = describeNewDeadline(before, after);
  if (deadline && isJob(placement.resolved.settings.drain) && isLive(row))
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
  return after.placements.flatMap((placement) => {
    const effect = changed.has(placement.name) ? undefined : effectOn(record, after, placement);
    return effect ? { workload: placement.name, deployment: placement.deployment, ...effect } : [];
  });
}
