/**
 * The stage that one device has reached in a rollout.
 *
 * | Stage      | Admitted | Meaning                                                                          |
 * |------------|----------|----------------------------------------------------------------------------------|
 * | `waiting`  | No       | It is online, and can be admitted.                                               |
 * | `away`     | No       | It is offline.                                                                   |
 * | `updating` | Yes      | A changed workload is not `Ready` yet.                                           |
 * | `soaking`  | Yes      | Every changed workload is `Ready`, but not yet for the soak time.                |
 * | `healthy`  | Yes      | The soak time has passed.                                                        |
 * | `failed`   | Yes      | A changed workload has failed, or cannot be applied.                             |
 * | `silent`   | Yes      | It counts as neither, because it is offline, draining, stopped or was excused.   |
 */

import * as z from "zod";
import type { Catalog } from "../catalog/catalog.ts";
import { allProperties } from "../catalog/device.ts";
import { hasAdmitted, type Rollout } from "../catalog/rollout-state.ts";
import type { Properties } from "../constraint/values.ts";
import { type Condition, deviceBlocker, workloadConditions } from "../status/conditions.ts";
import { type DeviceRecord, isInSync, isOnline, lastStatus } from "../status/device-record.ts";
import { diff } from "../target/diff.ts";
import { computeTarget } from "../target/sections.ts";
import { findPlacement } from "../target/target.ts";
import { omit } from "../util/records.ts";
import { parseDuration } from "../validation/units.ts";

export const RolloutStage = z.enum(["waiting", "away", "updating", "soaking", "healthy", "failed", "silent"]);
export type RolloutStage = z.infer<typeof RolloutStage>;

export type DeviceRolloutStatus = {
  device: string;
  properties: Properties;
  stage: RolloutStage;
  /** What fails on the device: with the new revision if it has been admitted, and otherwise with the old one. */
  failure?: string;
};

type WorkloadRun = { workload: string; run: Condition };

function describeFailure(runs: readonly WorkloadRun[]): string | undefined {
  const failing = runs.find(({ run }) => run.type === "Failed" || (run.type === "Blocked" && run.reason !== "Stopped"));
  return failing && `${failing.workload}: ${failing.run.message}`;
}

function admittedStage(
  record: DeviceRecord,
  name: string,
  rollout: Rollout,
  now: number,
): Pick<DeviceRolloutStatus, "stage" | "failure"> {
  const { device, target } = record;
  if (rollout.excused.includes(device.name) || device.phase !== "active") return { stage: "silent" };
  const blocker = deviceBlocker(record);
  if (blocker) return { stage: "failed", failure: `${name}: ${blocker.message}` };

  const changes = target.workloadChanges.filter(
    ({ change = 0, deployment }) => change === rollout.id || (deployment === name && change > rollout.id),
  );
  const placed = changes.filter(({ workload }) => findPlacement(target, workload));
  // If the rollout created the container, every restart of it counts against the rollout.
  const runs = placed.map(({ workload, action }) => ({
    workload,
    run: workloadConditions(record, workload, { countRestarts: action !== "update" }).run,
  }));
  // A reported failure counts even if the device has gone offline since.
  const failure = describeFailure(runs);
  if (failure) return { stage: "failed", failure };
  if (!isOnline(record) || device.drain) return { stage: "silent" };

  const isRemovalPending = changes.some((change) => !placed.includes(change) && lastStatus(record, change.workload));
  if (!isInSync(record) || isRemovalPending || runs.some(({ run }) => run.type === "Progressing"))
    return { stage: "updating" };
  if (runs.some(({ run }) => run.reason === "Stopped")) return { stage: "silent" };
  const readySince = Math.max(...changes.map(({ at }) => at), ...runs.map(({ run }) => run.since ?? 0));
  return { stage: now - readySince >= parseDuration(rollout.policy.soak ?? "1s") ? "healthy" : "soaking" };
}

/** Returns a function that gives a device's status in this rollout, or an empty list if the rollout would not change it. */
export function rolloutStatusEvaluator(
  catalog: Catalog,
  name: string,
  rollout: Rollout,
  now: number,
): (record: DeviceRecord) => DeviceRolloutStatus[] {
  const afterRollout = { ...catalog, rollouts: omit(catalog.rollouts, [name]) };
  return (record) => {
    const { device, target } = record;
    const identity = { device: device.name, properties: allProperties(device) };
    if (hasAdmitted(rollout, device.name)) return [{ ...identity, ...admittedStage(record, name, rollout, now) }];
    // A device that the control plane cannot update would be a useless canary. It catches up once it is repaired.
    if (record.error) return [];
    const changes = diff(target, computeTarget(device, afterRollout, target));
    if (changes.length === 0) return [];
    const failure = describeFailure(
      changes.map(({ workload }) => ({ workload, run: workloadConditions(record, workload).run })),
    );
    return [{ ...identity, stage: isOnline(record) ? "waiting" : "away", failure }];
  };
}
