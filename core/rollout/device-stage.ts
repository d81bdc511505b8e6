/**
 * The stage that one device has reached in a rollout.
 *
 * | Stage         | Admitted | Meaning                                                                          |
 * |---------------|----------|----------------------------------------------------------------------------------|
 * | `waiting`     | No       | It is online, and can be admitted.                                               |
 * | `away`        | No       | It is offline or draining, or an earlier block keeps the release from it.        |
 * | `skipped`     | No       | Its agent is too old for the deployment's windows.                               |
 * | `deferred`    | Yes      | It waits for a window. It keeps its place in the wave, and cannot be late.       |
 * | `updating`    | Yes      | A changed workload is not `Ready` yet.                                           |
 * | `soaking`     | Yes      | Every changed workload is `Ready`, but no report has shown that for the soak time. |
 * | `unreachable` | Yes      | It went offline while it was updating or soaking. It keeps its place in the wave. |
 * | `healthy`     | Yes      | It has reported that the changed workloads were `Ready` for the soak time.       |
 * | `failed`      | Yes      | A changed workload has failed, or the device reverted, was lost or took too long. |
 * | `silent`      | Yes      | It counts as neither, because a person drained, stopped, moved or excused it.   |
 */

import * as z from "zod";
import { type Catalog, findRevision } from "../catalog/catalog.ts";
import { allProperties } from "../catalog/device.ts";
import { findPin } from "../catalog/pins.ts";
import {
  findOvertaken,
  hasAdmitted,
  immediateFor,
  isActive,
  type Rollout,
  rolloutDeployment,
  rolloutSubject,
  rolloutsOf,
} from "../catalog/rollout-state.ts";
import type { Properties } from "../constraint/values.ts";
import { rolloutTimes } from "../documents/deployment/rollout-policy.ts";
import {
  type Condition,
  describeRevert,
  deviceBlocker,
  listReverted,
  workloadConditions,
} from "../status/conditions.ts";
import { deferredStatus, withKeptContainers } from "../status/deferral.ts";
import { type DeviceRecord, isInSync, isOnline, lastStatus } from "../status/device-record.ts";
import { type Proof, proofDueAt } from "../status/evidence.ts";
import { diff, type WorkloadChange } from "../target/diff.ts";
import { computeTarget } from "../target/sections.ts";
import { type Block, findPlacement, type Target } from "../target/target.ts";
import { lastChangeTo, type WorkloadChangeRecord } from "../target/target-state.ts";
import { sameValue } from "../util/digest.ts";
import { memoize, omit, own, sortedUnique } from "../util/records.ts";
import { type FailureView, failureView } from "../views/failure-view.ts";
import { findDeferredTimeout, findTimeout, nextCheckAt, reportToRequest } from "./timeouts.ts";
import type { Uptime } from "./uptime.ts";

export const RolloutStage = z.enum([
  "waiting",
  "away",
  "skipped",
  "deferred",
  "updating",
  "soaking",
  "unreachable",
  "healthy",
  "failed",
  "silent",
]);
export type RolloutStage = z.infer<typeof RolloutStage>;

export type DeviceRolloutStatus = {
  device: string;
  properties: Properties;
  stage: RolloutStage;
  /** What fails on the device: with the new revision if it has been admitted, and otherwise with the old one. */
  failure?: string;
  lastFailure?: FailureView;
  /** The report to request from the device. */
  request?: Proof;
  /** Another rollout of the deployment is already failing on this device, which must not count against this one. */
  isExcused?: boolean;
  /** The change only takes workloads of the deployment away from it, so its health says nothing about the new revision. */
  provesNothing?: true;
  /** When to look at the device again if nothing is heard from it. */
  dueAt?: number;
};

export type RolloutContext = { catalog: Catalog; key: string; rollout: Rollout; uptime: Uptime; now: number };

type Stage = Omit<DeviceRolloutStatus, "device" | "properties">;
type WorkloadRun = { workload: string; run: Condition };

function findFailing(runs: readonly WorkloadRun[]): WorkloadRun | undefined {
  return runs.find(({ run }) => run.type === "Failed" || (run.type === "Blocked" && run.reason !== "Stopped"));
}

const describeRun = ({ workload, run }: WorkloadRun): string => `${workload}: ${run.message}`;

function failed(record: DeviceRecord, failure: string, workloads: readonly string[]): Stage {
  const evidence = record.status.failures?.findLast(
    ({ workload, hash }) =>
      workloads.includes(workload) && findPlacement(record.target, workload)?.resolved.hash === hash,
  );
  return { stage: "failed", failure, lastFailure: evidence && failureView(evidence) };
}

/** Includes the changes of an overtaken rollout, because nothing has proved those either, and all later changes. */
function listChanges({ device, target }: DeviceRecord, { key, rollout }: RolloutContext): WorkloadChangeRecord[] {
  const first = findOvertaken(rollout, device.name)?.id ?? rollout.id;
  const deployments = [rolloutDeployment(key), ...rollout.replaces];
  return target.workloadChanges.filter(
    ({ change = 0, deployment }) => change === rollout.id || (deployments.includes(deployment) && change >= first),
  );
}

function provesNothing(target: Target, changes: readonly WorkloadChange[], deployment: string): true | undefined {
  const placements =
    changes.length > 0 ? changes.map(({ workload }) => findPlacement(target, workload)) : target.placements;
  return placements.some((placement) => placement?.deployment === deployment) ? undefined : true;
}

/** Says whether a later change has taken the rollout's workloads from the device, as a new property or an override can. */
function hasLeft(
  { target }: DeviceRecord,
  changes: readonly WorkloadChangeRecord[],
  { key, rollout }: RolloutContext,
): boolean {
  const isMoved = ({ workload }: WorkloadChange): boolean => (lastChangeTo(target, workload)?.change ?? 0) > rollout.id;
  return provesNothing(target, changes, rolloutDeployment(key)) === true && changes.some(isMoved);
}

/** Returns the stage that the device's last report shows, without regard to how old that report is. */
function reportedStage(
  record: DeviceRecord,
  changes: readonly WorkloadChangeRecord[],
  runs: readonly WorkloadRun[],
  soakMs: number,
): Stage {
  const { target, status } = record;
  const removed = changes.filter(({ workload }) => !findPlacement(target, workload));
  const isBusy =
    removed.some(({ workload }) => lastStatus(record, workload)) || runs.some(({ run }) => run.type === "Progressing");
  if (!status.report || status.report.unlisted || !isInSync(record) || isBusy) return { stage: "updating" };
  const workloads = runs.flatMap(({ workload, run }) => (run.type === "Ready" ? workload : []));
  // A removal or a new setting starts no run that could be timed, and a stopped workload has none.
  const startsNoRun = removed.length > 0 || !changes.some(({ action }) => action === "create" || action === "replace");
  const request = { workloads, readyMs: soakMs, specMs: startsNoRun ? soakMs : 0 };
  if (proofDueAt(status.report, request) !== undefined) return { stage: "soaking", request };
  return { stage: workloads.length < runs.length ? "silent" : "healthy" };
}

const excusedDevices = memoize(({ excused }: Rollout) => new Set(excused));

function judgeAdmitted(record: DeviceRecord, changes: readonly WorkloadChangeRecord[], context: RolloutContext): Stage {
  const { device, target } = record;
  const { key, rollout, uptime, now } = context;
  const name = rolloutDeployment(key);
  if (excusedDevices(rollout).has(device.name) || device.phase !== "active") return { stage: "silent" };
  const blocker = deviceBlocker(record);
  if (blocker) return { stage: "failed", failure: `${name}: ${blocker.message}` };

  if (hasLeft(record, changes, context)) return { stage: "silent" };
  const workloads = sortedUnique(changes.map(({ workload }) => workload)).filter((one) => findPlacement(target, one));
  const reverted = key === name && listReverted(record).find(({ deployment }) => deployment === name);
  if (reverted) return failed(record, `${name}: ${describeRevert(reverted)}`, workloads);
  const runs = workloads.map((workload) => {
    // If the rollout created the container, every restart of it counts against the rollout.
    const countRestarts = changes.some((change) => change.workload === workload && change.action !== "update");
    return { workload, run: workloadConditions(record, workload, { countRestarts }).run };
  });
  // A reported failure counts even if the device has gone offline since.
  const failing = findFailing(runs);
  if (failing) return failed(record, describeRun(failing), [failing.workload]);
  const blocked = target.blocks.find(({ change }) => change === rollout.id);
  if (blocked?.cause === "agent") return { stage: "silent" };
  if (blocked) return { stage: "failed", failure: `${blocked.workload}: ${blocked.reason}` };
  if (device.drain) return { stage: "silent" };

  const deferred = changes.flatMap(({ workload }) => deferredStatus(record, workload) ?? []);
  const isOnlyDeferred = runs.every(
    ({ workload, run }) => run.type !== "Progressing" || deferredStatus(record, workload),
  );
  if (deferred.length > 0 && isOnlyDeferred) {
    const opensAt = Math.min(...deferred.map(({ deferral }) => deferral?.opensAt ?? Number.POSITIVE_INFINITY));
    const { failure, ...next } = findDeferredTimeout({ record, rollout, uptime }, opensAt, now);
    return failure ? failed(record, `${name}: ${failure}`, workloads) : { stage: "deferred", ...next };
  }
  const reported = reportedStage(record, changes, runs, rolloutTimes(rollout.policy).soakMs);
  if (reported.stage === "silent") return reported;
  const progressing = runs.filter(({ run }) => run.type === "Progressing");
  const timing = { record, rollout, uptime, proof: reported.request, isFinished: reported.stage === "healthy" };
  const conditions = progressing.map(({ run }) => run);
  const overdue = findTimeout(timing, conditions);
  if (overdue) {
    const [stuck] = progressing;
    const detail = stuck && isOnline(record) ? ` (${describeRun(stuck)})` : "";
    return failed(record, `${name}: ${overdue}${detail}`, workloads);
  }
  const dueAt = nextCheckAt(timing, now);
  if (reported.stage === "healthy") return { ...reported, dueAt };
  if (!isOnline(record)) return { stage: "unreachable", dueAt };
  return { ...reported, dueAt, request: reportToRequest(timing, now) };
}

function admittedStage(record: DeviceRecord, context: RolloutContext): Stage {
  const changes = listChanges(record, context);
  const stage = judgeAdmitted(record, changes, context);
  const isProof = stage.stage === "failed" || !provesNothing(record.target, changes, rolloutDeployment(context.key));
  return isProof ? stage : { ...stage, provesNothing: true };
}

function editsWorkload({ catalog, key, rollout }: RolloutContext, workload: string): boolean {
  // Only the key of a release is the name of a deployment.
  const revisions = [own(catalog.baselines, rollout.rollbackTarget.revisionDigest ?? ""), findRevision(catalog, key)];
  const [before, after] = revisions.map((revision) => own(revision?.deployment.workloads, workload));
  return after !== undefined && !sameValue(before, after);
}

/**
 * Says whether the change would block a workload, or edits one that is blocked already. Either way no container changes.
 * If the rollout ignored such devices, it could complete, and the end of the block would reach them all with no canary.
 */
function findBlocked(current: Target, next: Target, context: RolloutContext): "newly" | "already" | undefined {
  const name = rolloutDeployment(context.key);
  const blocks = next.blocks.filter(({ cause, deployments }) => cause !== "agent" && deployments.includes(name));
  const isOld = (block: Block): boolean => current.blocks.some(({ workload }) => workload === block.workload);
  if (!blocks.every(isOld)) return "newly";
  return blocks.some(({ workload }) => editsWorkload(context, workload)) ? "already" : undefined;
}

function waitingStage(record: DeviceRecord, context: RolloutContext, afterRollout: Catalog): Stage | undefined {
  const { device, target } = record;
  const { catalog, key, rollout } = context;
  const name = rolloutDeployment(key);
  // A device that the control plane cannot update would be a useless canary. It catches up once it is repaired.
  if (record.error) return undefined;
  const next = computeTarget({ ...device, drain: undefined }, afterRollout, target, immediateFor(key, rollout));
  const isTooOld = next.blocks.some(({ cause, deployments }) => cause === "agent" && deployments.includes(name));
  const current = device.drain ? computeTarget({ ...device, drain: undefined }, catalog, target) : target;
  const unproven = findOvertaken(rollout, device.name) ? listChanges(record, context) : [];
  const changes = [...diff(current, next), ...unproven];
  const reverted = listReverted(record).find(({ deployment }) => deployment === name);
  const blocked = findBlocked(current, next, context);
  if (blocked === "already") return { stage: "away" };
  if (changes.length === 0 && !blocked && !(reverted && key === name))
    return isTooOld ? { stage: "skipped" } : undefined;

  const failing = findFailing(
    changes.map(({ workload }) => ({ workload, run: workloadConditions(record, workload).run })),
  );
  const failure = reverted ? `${name}: ${describeRevert(reverted)}` : failing && describeRun(failing);
  const isInOtherRollout = ([otherKey, other]: [string, Rollout]): boolean =>
    otherKey !== key &&
    isActive(other) &&
    (hasAdmitted(other, device.name) || findOvertaken(other, device.name) !== undefined);
  const isExcused =
    key !== name &&
    failure !== undefined &&
    (reverted !== undefined || rolloutsOf(catalog.rollouts, name).some(isInOtherRollout));
  // A draining device takes no new inputs, but it does lose the workloads that are removed.
  const canTakeIt = !device.drain || (!blocked && changes.every(({ action }) => action === "remove"));
  const stage = isOnline(record) && canTakeIt ? "waiting" : "away";
  return { stage, failure, isExcused, provesNothing: blocked ? undefined : provesNothing(next, changes, name) };
}

/** Returns a function that gives a device's status in this rollout, or an empty list if the rollout would not change it. */
export function rolloutStatusEvaluator(context: RolloutContext): (record: DeviceRecord) => DeviceRolloutStatus[] {
  const { catalog, key, rollout } = context;
  const afterRollout = { ...catalog, rollouts: omit(catalog.rollouts, [key]) };
  const isRestart = rolloutSubject(key).kind === "restart";
  return (stored) => {
    const record = isRestart ? withKeptContainers(stored) : stored;
    const { device } = record;
    // Only the key of a release is the name of a deployment.
    if (findPin(catalog.pins, device.name, key)) return [];
    const stage = hasAdmitted(rollout, device.name)
      ? admittedStage(record, context)
      : waitingStage(record, context, afterRollout);
    return stage ? [{ device: device.name, properties: allProperties(device), ...stage }] : [];
  };
}
