/**
 * Works out how far one device is with a change. Each workload gets the first of these results that applies:
 *
 * | Result              | When                                                                              |
 * |---------------------|-----------------------------------------------------------------------------------|
 * | `superseded`        | A later change has altered the same workload.                                     |
 * | `draining`          | The device is draining, and takes the change when it is undrained.                |
 * | `blocked`           | A rollout has not admitted the device, or a `Blocked` condition stops the update. |
 * | `offline`           | The device is offline.                                                            |
 * | `deferred`          | The change, or the rollout that is to bring it, only waits for a window.          |
 * | `failed`, `stopped` | The device has the change, and reports the workload as `Failed` or as stopped.    |
 * | `done`              | A report shows the workload as `Ready` for the settle time, or as removed.        |
 * | `pending`           | None of the above applies yet.                                                    |
 */

import * as z from "zod";
import type { Catalog, DeploymentRevision } from "../catalog/catalog.ts";
import { findPin } from "../catalog/pins.ts";
import { type Rollout, rolloutDeployment } from "../catalog/rollout-state.ts";
import { classifyWorkload, keepsFailing } from "../protocol/condition.ts";
import { isTransitional, WorkloadState } from "../protocol/status.ts";
import { type Condition, deviceBlocker, revertCondition, workloadConditions } from "../status/conditions.ts";
import { awaitsRemoval, deferredStatus, withKeptContainers } from "../status/deferral.ts";
import {
  acknowledgedStatus,
  currentStatus,
  type DeviceRecord,
  isInSync,
  isOnline,
  lastStatus,
} from "../status/device-record.ts";
import type { WorkloadStatus } from "../status/device-status.ts";
import { type Proof, proofDueAt } from "../status/evidence.ts";
import { findFailure } from "../status/failures.ts";
import type { Action } from "../target/diff.ts";
import { findPlacement } from "../target/target.ts";
import { lastChangeTo } from "../target/target-state.ts";
import { withheldDeployments } from "../target/workloads/catalog-view.ts";
import { memoize, omit } from "../util/records.ts";
import { workloadView } from "../views/workload-view.ts";
import { awaitedWorkloads, isSubject, type WaitSpec } from "./wait-spec.ts";

export const WorkloadResult = z.enum([
  "pending",
  "done",
  "stopped",
  "failed",
  "blocked",
  "superseded",
  "offline",
  "draining",
  "deferred",
]);
export type WorkloadResult = z.infer<typeof WorkloadResult>;

export const WorkloadProgress = z.object({
  workload: z.string(),
  deployment: z.string(),
  verdict: WorkloadResult,
  state: z.enum([...WorkloadState.options, "removed"]),
  reason: z.string(),
});
export type WorkloadProgress = z.infer<typeof WorkloadProgress>;

export const DeviceProgress = z.object({
  device: z.string(),
  offline: z.boolean(),
  busy: z.boolean().describe("The device has not finished draining or being deleted, even if it has no workloads."),
  workloads: z.array(WorkloadProgress),
});
export type DeviceProgress = z.infer<typeof DeviceProgress>;

export type WaitContext = {
  wait: WaitSpec;
  /** The awaited deployments, as they were at the awaited change. */
  applied: readonly DeploymentRevision[];
  catalog: Catalog;
  settleMs: number;
  now: number;
};

/** A device that has just enrolled or lost its connection usually connects within this time. */
const reconnectGraceMs = 3000;

function resultOfCondition({ type, reason }: Condition, hasSettled: boolean): WorkloadResult {
  switch (type) {
    case "Ready":
      return reason === "Completed" || reason === "Scheduled" || hasSettled ? "done" : "pending";
    case "Progressing":
      return "pending";
    case "Failed":
      return "failed";
    case "Blocked":
      return reason === "Stopped" ? "stopped" : "blocked";
  }
}

/** A workload that the command did not touch is not asked to prove itself, unless it was reported this recently. */
const recentReportMs = 60_000;

function hasSettled(record: DeviceRecord, row: WorkloadStatus, { wait, settleMs, now }: WaitContext): boolean {
  const { target, status } = record;
  const isUntouched = wait.stored && !wait.subject && (lastChangeTo(target, row.name)?.change ?? 0) < wait.change;
  if (isUntouched && now - row.since >= settleMs + recentReportMs) return true;
  const proof = { workloads: [row.name], readyMs: settleMs, specMs: 0 };
  return status.report !== undefined && proofDueAt(status.report, proof) === undefined;
}

/** Returns the report that would settle the device's pending workloads that are already running, if it has any. */
export function missingProof(record: DeviceRecord, { workloads }: DeviceProgress, settleMs: number): Proof | undefined {
  const unproven = workloads.flatMap(({ workload, verdict }) => {
    const row = verdict === "pending" ? acknowledgedStatus(record, workload) : undefined;
    return row && classifyWorkload(row).reason === "Running" ? workload : [];
  });
  const proof = { workloads: unproven, readyMs: settleMs, specMs: 0 };
  const { report } = record.status;
  return report && isOnline(record) && proofDueAt(report, proof) !== undefined ? proof : undefined;
}

function resultOfDrain(row: WorkloadStatus | undefined): WorkloadResult {
  if (row?.drain) return row.drain === "failed" || keepsFailing(row) ? "failed" : "pending";
  return row && isTransitional(row.state) ? "pending" : "done";
}

function resultOfReport(record: DeviceRecord, workload: string, context: WaitContext): WorkloadResult {
  const { target, status } = record;
  const { subject, at } = context.wait;
  const isAboutDevice = subject !== undefined && subject.type !== "command";
  const neededRevision = isAboutDevice ? target.revision : (lastChangeTo(target, workload)?.revision ?? 0);
  if (!status.report || status.report.revision < neededRevision) return "pending";

  if (subject?.type !== "drain" && revertCondition(record, workload)) return "failed";

  const deferred = subject?.type === "drain" ? undefined : deferredStatus(record, workload);
  // An undrain first has to start the container that stays until the window opens.
  if (subject?.type === "undrain" && deferred?.deferral?.kept && isTransitional(deferred.deferral.kept.state))
    return "pending";
  if (deferred)
    // The spec that is on its way may have a window that is open.
    return isInSync(record) ? "deferred" : "pending";
  const placement = findPlacement(target, workload);
  // A drain, a stop and a start apply to whichever container is there, even an outdated one.
  const includeOutdated = subject !== undefined;
  const row = (placement ? (includeOutdated ? acknowledgedStatus : currentStatus) : lastStatus)(record, workload);
  if (!row && status.report.unlisted) return "pending";
  if (subject?.type === "drain") return resultOfDrain(row);
  if (!row) return placement ? "pending" : "done";
  if (!placement) return keepsFailing(row) || row.drain === "failed" ? "failed" : "pending";

  // Stopping a job that has ended already, or undraining one that had failed before, is not a failure of that command.
  if (placement.override?.stopped && (row.state === "succeeded" || row.state === "failed")) return "stopped";
  // A slow device reports such a job as pending for a moment, which restarts `since` but brings no new failure.
  const failure = findFailure(record.status.failures, workload);
  const failedAt = Math.min(row.since, failure?.hash === row.hash ? failure.receivedAt : row.since);
  if (subject?.type === "undrain" && row.state === "failed" && failedAt <= at) return "done";
  // A run of a scheduled job counts only for the command that asked for it.
  const run =
    subject?.type === "command"
      ? row.job?.runs.findLast(({ action }) => action !== undefined && action === placement.override?.action?.id)
      : undefined;
  if (run?.failure && !placement.override?.stopped) return "failed";
  const condition = workloadConditions(record, workload, { includeOutdated }).run;
  // Such a run can fail however long it has lasted, so only its end settles it.
  if (subject?.type === "command" && row.job && condition.reason === "Running" && run?.ended === undefined)
    return "pending";
  return resultOfCondition(condition, hasSettled(record, row, context));
}

function isOfflineAfterGrace(record: DeviceRecord, now: number): boolean {
  const { device, status } = record;
  if (isOnline(record)) return false;
  if (!device.enrollment) return true;
  // An epoch is the time at which it was granted, and a device that has just been granted one is about to report.
  const lastSeen = Math.max(device.enrollment.at, status.presence?.since ?? 0, status.grant?.epoch ?? 0);
  return now - lastSeen >= reconnectGraceMs;
}

const pastTense: Record<Action, string> = {
  create: "created again",
  replace: "changed",
  update: "changed",
  remove: "deleted",
  stop: "stopped",
  start: "started",
  restart: "restarted",
};

/** Describes the later change that makes waiting for this workload pointless, if there is one. */
function findSupersedingChange({ device, target }: DeviceRecord, workload: string, wait: WaitSpec): string | undefined {
  if (wait.subject?.type === "drain") return target.drain ? undefined : "the device was undrained";
  if (wait.subject?.type === "undrain" && target.drain) return "the device was drained again";
  if (wait.leaving.includes(device.name))
    return device.phase === "active" ? "the device's deletion was canceled" : undefined;
  const records = target.workloadChanges.filter((one) => one.workload === workload);
  // A device that joins a rollout is given the last good revision by a later change, and only then the awaited one.
  const awaited = records.findLastIndex(({ change }) => change === wait.change);
  const later = records.find(
    ({ change = 0, action }, i) => change > wait.change && (action !== "create" || i > awaited),
  );
  return later && `${pastTense[later.action]} by change ${later.change}`;
}

function evaluate(
  record: DeviceRecord,
  workload: string,
  context: WaitContext,
  withheld: Map<string, string>,
): WorkloadProgress {
  const { device, target, status } = record;
  const { wait, now } = context;
  const { state, reason, deployment } = workloadView(record, workload);
  const row = (verdict: WorkloadResult, why = reason): WorkloadProgress => ({
    workload,
    deployment,
    verdict,
    state,
    reason: why,
  });
  const removed: WorkloadProgress = { workload, deployment, verdict: "done", state: "removed", reason: "" };
  if (device.phase === "deleted" && (wait.leaving.includes(device.name) || wait.subject?.type === "drain"))
    return removed;

  const superseded = findSupersedingChange(record, workload, wait);
  if (superseded) return row("superseded", superseded);
  const blocker = deviceBlocker(record);
  if (blocker) return row("blocked", blocker.message);

  const isPlaced = findPlacement(target, workload) !== undefined;
  const wasRemoved = !isPlaced && lastChangeTo(target, workload)?.action === "remove";
  const definers = context.applied.filter((revision) => Object.hasOwn(revision.deployment.workloads, workload));
  const isWanted = isPlaced || (definers.length > 0 && !wasRemoved);
  if (device.drain && !wait.subject && isWanted) return row("draining", "the device is draining");
  const rollout =
    definers.map((one) => withheld.get(one.deployment.name)).find(Boolean) ?? (isPlaced && withheld.get(deployment));
  if (rollout && !wait.subject) {
    const name = rolloutDeployment(rollout);
    const isScheduled = wait.rollouts.some((followed) => followed.name === name && followed.scheduled);
    return row(isScheduled ? "deferred" : "blocked", `not admitted by the rollout of ${name}`);
  }
  if (wait.subject?.type === "command" && findPlacement(target, workload)?.queued?.rollout === wait.change)
    return row(device.drain ? "draining" : "blocked", `not admitted by the rollout of ${deployment}`);
  const needsUpdate = !wait.subject || wait.subject.type === "undrain";
  if (needsUpdate && workloadConditions(record, workload).update) return row("blocked");

  // A device that has never connected never received the workload, so there is nothing to remove.
  if (!isPlaced && !status.presence && !status.report) return removed;
  if (isOfflineAfterGrace(record, now)) return row("offline");
  const result = isOnline(record) ? resultOfReport(record, workload, context) : "pending";
  return result === "done" && !isPlaced && !awaitsRemoval(record, workload) ? removed : row(result);
}

/** A rollout withholds only its own change, so the rollouts that this wait does not follow cannot block it. */
const awaitedCatalog = memoize(({ catalog, wait }: WaitContext): Catalog => {
  const isOther = ([key, { id }]: [string, Rollout]): boolean =>
    !wait.rollouts.some((followed) => followed.name === rolloutDeployment(key) && followed.id === id);
  const others = Object.entries(catalog.rollouts).filter(isOther);
  return {
    ...catalog,
    rollouts: omit(
      catalog.rollouts,
      others.map(([key]) => key),
    ),
  };
});

/** Returns undefined if the change does not concern this device. */
export function deviceProgress(stored: DeviceRecord, context: WaitContext): DeviceProgress | undefined {
  const { subject } = context.wait;
  // After an undrain, all that is left to say about a deleted workload is that its removal waits.
  const isExempt = (workload: string): boolean => subject?.type === "undrain" && awaitsRemoval(stored, workload);
  const record = subject ? withKeptContainers(stored, isExempt) : stored;
  const { device, deviceAt, target } = record;
  const { wait, applied, now } = context;
  const isLeaving = wait.leaving.includes(device.name);
  // A device that was deleted with --force keeps its containers, so there is nothing to wait for.
  if (isLeaving && device.phase === "deleted" && deviceAt <= wait.change) return undefined;
  const withheld = withheldDeployments(device, awaitedCatalog(context), target);
  // The rollout itself reports the devices whose agents are too old for its windows.
  const isPassedOver = (workload: string): boolean =>
    !wait.subject &&
    target.blocks.some(
      (block) =>
        block.workload === workload &&
        block.cause === "agent" &&
        wait.rollouts.some(({ name }) => block.deployments.includes(name)),
    );
  const followed = applied.filter(({ deployment }) => !findPin(context.catalog.pins, device.name, deployment.name));
  const workloads = awaitedWorkloads(record, wait, followed)
    .filter((workload) => !isPassedOver(workload))
    .map((workload) => evaluate(record, workload, context, withheld));
  const isDraining =
    wait.subject?.type === "drain" && isSubject(wait.subject, device.name) && target.drain !== undefined;
  const isUnfinished = (isLeaving && device.phase === "deleting") || (isDraining && !isInSync(record));
  const busy = isUnfinished && !workloads.some(({ verdict }) => verdict === "blocked");
  if (workloads.length === 0 && !busy) return undefined;
  const offline = (busy && isOfflineAfterGrace(record, now)) || workloads.some(({ verdict }) => verdict === "offline");
  return { device: device.name, offline, busy, workloads };
}
