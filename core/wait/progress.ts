import type { Catalog, DeploymentRevision } from "../catalog/catalog.ts";
import { failureThreshold } from "../protocol/condition.ts";
import type { WorkloadState } from "../protocol/status.ts";
import { isTransitional } from "../protocol/status.ts";
import type { DeviceRecord } from "../status/device-record.ts";
import { acknowledgedStatus, currentStatus, isOnline } from "../status/device-record.ts";
import { syncState, type WorkloadStatus } from "../status/device-status.ts";
import { pinnedDeployments } from "../target/workloads/pinning.ts";
import { workloadView } from "../views/workload-view.ts";
import { type WaitSpec, watchedWorkloads } from "./wait-spec.ts";

export type WorkloadResult =
  "pending" | "done" | "stopped" | "failed" | "blocked" | "superseded" | "offline" | "draining";
export type WorkloadProgress = {
  workload: string;
  deployment: string;
  verdict: WorkloadResult;
  state: WorkloadState | "removed";
  reason: string;
};

/** `busy` is a device that has yet to finish a drain or its deletion, which can be so with no workload. */
export type DeviceProgress = { device: string; offline: boolean; busy: boolean; workloads: WorkloadProgress[] };

/** `applied` holds the watched deployments as they were at the watched change. */
export type WaitContext = {
  watch: WaitSpec;
  applied: readonly DeploymentRevision[];
  catalog: Catalog;
  settleMs: number;
  now: number;
};

/** A device that has just enrolled or dropped its link is usually there within this. */
const reconnectGraceMs = 3000;

const keepsFailing = ({ state, failures = 0 }: WorkloadStatus): boolean =>
  state === "retrying" && failures >= failureThreshold;
const isCurrent = ({ status, target }: DeviceRecord): boolean => syncState(status.report, target) === "current";

function verdictOfRun(reported: WorkloadStatus, { settleMs, now }: WaitContext): WorkloadResult {
  if (keepsFailing(reported) || reported.health === "unhealthy") return "failed";
  if (reported.lacks?.length) return "blocked";
  if (reported.state === "running")
    return reported.health !== "starting" && now - reported.since >= settleMs ? "done" : "pending";
  if (reported.state === "succeeded") return "done";
  return reported.state === "stopped" || reported.state === "failed" ? reported.state : "pending";
}

function verdictOfDrain(reported: WorkloadStatus | undefined): WorkloadResult {
  if (reported?.drain) return reported.drain === "failed" || keepsFailing(reported) ? "failed" : "pending";
  return reported && isTransitional(reported.state) ? "pending" : "done";
}

function verdictOfReport(record: DeviceRecord, workload: string, context: WaitContext): WorkloadResult {
  const { target, status } = record;
  const { subject, at } = context.watch;
  const movedIn =
    target.workloadChanges.findLast((workloadChange) => workloadChange.workload === workload)?.revision ?? 0;
  const needed = subject && subject.type !== "command" ? target.revision : movedIn;
  if (!status.report || status.report.revision < needed) return "pending";
  const placement = target.placements.find(({ name }) => name === workload);
  // A drain, a stop and a start are about whichever container is there.
  const reported = placement
    ? (subject ? acknowledgedStatus : currentStatus)(record, workload)
    : status.report.workloads.find(({ name }) => name === workload);

  if (!reported && status.report.unlisted) return "pending";
  if (subject?.type === "drain") return verdictOfDrain(reported);
  if (!reported) return placement ? "pending" : "done";
  if (!placement) return keepsFailing(reported) || reported.drain === "failed" ? "failed" : "pending";
  // What had failed before is not these commands' doing.
  const hadEnded = reported.state === "failed" && reported.since <= at;
  if (placement.override?.stopped && (reported.state === "succeeded" || reported.state === "failed")) return "stopped";
  return subject?.type === "undrain" && hadEnded ? "done" : verdictOfRun(reported, context);
}

function isAway(record: DeviceRecord, now: number): boolean {
  const { device, status } = record;
  if (isOnline(record)) return false;
  if (!device.enrollment) return true;
  // An epoch is the time of its grant, and a device that has just been granted one is about to report.
  const lastSign = Math.max(device.enrollment.at, status.presence?.since ?? 0, status.grant?.epoch ?? 0);
  return now - lastSign >= reconnectGraceMs;
}

const acts = { create: "created again", remove: "deleted", stop: "stopped", start: "started", restart: "restarted" };

/** Says what someone else has since done that the command was not waiting for. */
function overtaking({ device, target }: DeviceRecord, workload: string, watch: WaitSpec): string | undefined {
  if (watch.subject?.type === "drain") return target.drain ? undefined : "the device was undrained";
  if (watch.subject?.type === "undrain" && target.drain) return "the device was drained again";
  if (watch.leaving.includes(device.name)) return device.phase === "active" ? "the device is to stay" : undefined;
  const later = target.workloadChanges.find(
    (workloadChange) => workloadChange.workload === workload && (workloadChange.change ?? 0) > watch.change,
  );
  if (!later) return undefined;
  return `${later.action === "replace" || later.action === "update" ? "changed" : acts[later.action]} by change ${later.change}`;
}

function judge(
  record: DeviceRecord,
  workload: string,
  context: WaitContext,
  held: Map<string, string>,
): WorkloadProgress {
  const { device, target, status } = record;
  const { watch, now } = context;
  const { state, reason, deployment } = workloadView(record, workload);
  const row = (verdict: WorkloadResult, why = reason): WorkloadProgress => ({
    workload,
    deployment,
    verdict,
    state,
    reason: why,
  });
  const removed: WorkloadProgress = { workload, deployment, verdict: "done", state: "removed", reason: "" };
  if (device.phase === "deleted" && (watch.leaving.includes(device.name) || watch.subject?.type === "drain"))
    return removed;

  const overtaken = overtaking(record, workload, watch);
  if (overtaken) return row("superseded", overtaken);
  const placed = target.placements.some(({ name }) => name === workload);
  const wasRemoved =
    !placed &&
    target.workloadChanges.findLast((workloadChange) => workloadChange.workload === workload)?.action === "remove";
  const offered = context.applied.some(({ deployment }) => Object.hasOwn(deployment.workloads, workload));
  const heldBack = placed || (offered && !wasRemoved);
  if (device.drain && !watch.subject && heldBack) return row("draining", "the device is draining");
  const suppliers = context.applied.filter((revision) => Object.hasOwn(revision.deployment.workloads, workload));
  const holder =
    suppliers.map((revision) => held.get(revision.deployment.name)).find(Boolean) ?? (placed && held.get(deployment));
  if (holder && !watch.subject) return row("blocked", `not admitted by the rollout of ${holder}`);
  const canBeBlocked = !watch.subject || watch.subject.type === "undrain";
  if (canBeBlocked && target.blocks.some((block) => block.workload === workload)) return row("blocked");

  // A device that was never connected was never sent it.
  if (!placed && !status.presence && !status.report) return removed;
  if (isAway(record, now)) return row("offline");
  const verdict = isOnline(record) ? verdictOfReport(record, workload, context) : "pending";
  return verdict === "done" && !placed ? removed : row(verdict);
}

/** How far one device is with a change, or nothing if the change does not concern it. */
export function deviceProgress(record: DeviceRecord, context: WaitContext): DeviceProgress | undefined {
  const { device, deviceAt, target } = record;
  const { watch, applied, now } = context;
  const deleted = watch.leaving.includes(device.name);
  // Deleted by force: nothing on it moves.
  if (deleted && device.phase === "deleted" && deviceAt <= watch.change) return undefined;
  const held = pinnedDeployments(device, context.catalog, target);
  const workloads = watchedWorkloads(record, watch, applied).map((workload) => judge(record, workload, context, held));
  const draining =
    watch.subject?.type === "drain" && watch.subject.device === device.name && target.drain !== undefined;
  const busy = (deleted && device.phase === "deleting") || (draining && !isCurrent(record));
  if (workloads.length === 0 && !busy) return undefined;
  const offline = (busy && isAway(record, now)) || workloads.some(({ verdict }) => verdict === "offline");
  return { device: device.name, offline, busy, workloads };
}
