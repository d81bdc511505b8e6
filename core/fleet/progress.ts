import { failuresInARow, isPassing, type WorkloadState } from "../protocol/messages.ts";
import { heldDeployments } from "../rollout/hold.ts";
import type { Catalog, Listing } from "../target/catalog.ts";
import { standing, type WorkloadStatus } from "./status.ts";
import { currentStatus, type DeviceRecord, informedStatus, isOnline, workloadView } from "./views.ts";
import { type Watch, watchedWorkloads } from "./watch.ts";

export type Verdict = "pending" | "done" | "stopped" | "failed" | "blocked" | "superseded" | "offline" | "draining";
export type WorkloadProgress = {
  workload: string;
  deployment: string;
  verdict: Verdict;
  state: WorkloadState | "removed";
  reason: string;
};

/** `busy` is a device that has yet to finish a drain or its deletion, which can be so with no workload. */
export type DeviceProgress = { device: string; offline: boolean; busy: boolean; workloads: WorkloadProgress[] };

/** `applied` holds the watched deployments as they were at the watched change. */
export type Judging = { watch: Watch; applied: readonly Listing[]; catalog: Catalog; settleMs: number; now: number };

/** A device that has just enrolled or dropped its link is usually there within this. */
const reconnectGraceMs = 3000;

const keepsFailing = ({ state, failures = 0 }: WorkloadStatus): boolean =>
  state === "retrying" && failures >= failuresInARow;
const isCurrent = ({ status, target }: DeviceRecord): boolean => standing(status.report, target) === "current";

function verdictOfRun(heard: WorkloadStatus, { settleMs, now }: Judging): Verdict {
  if (keepsFailing(heard) || heard.health === "unhealthy") return "failed";
  if (heard.lacks?.length) return "blocked";
  if (heard.state === "running")
    return heard.health !== "starting" && now - heard.since >= settleMs ? "done" : "pending";
  if (heard.state === "succeeded") return "done";
  return heard.state === "stopped" || heard.state === "failed" ? heard.state : "pending";
}

function verdictOfDrain(heard: WorkloadStatus | undefined): Verdict {
  if (heard?.drain) return heard.drain === "failed" || keepsFailing(heard) ? "failed" : "pending";
  return heard && isPassing(heard.state) ? "pending" : "done";
}

function verdictOfReport(record: DeviceRecord, workload: string, judging: Judging): Verdict {
  const { target, status } = record;
  const { subject, at } = judging.watch;
  const movedIn = target.moves.findLast((move) => move.workload === workload)?.revision ?? 0;
  const needed = subject && subject.type !== "command" ? target.revision : movedIn;
  if (!status.report || status.report.revision < needed) return "pending";
  const placement = target.placements.find(({ name }) => name === workload);
  // A drain, a stop and a start are about whichever container is there.
  const heard = placement
    ? (subject ? informedStatus : currentStatus)(record, workload)
    : status.report.workloads.find(({ name }) => name === workload);

  if (!heard && status.report.unlisted) return "pending";
  if (subject?.type === "drain") return verdictOfDrain(heard);
  if (!heard) return placement ? "pending" : "done";
  if (!placement) return keepsFailing(heard) || heard.drain === "failed" ? "failed" : "pending";
  // What had failed before is not these commands' doing.
  const hadEnded = heard.state === "failed" && heard.since <= at;
  if (placement.order?.stopped && (heard.state === "succeeded" || heard.state === "failed")) return "stopped";
  return subject?.type === "undrain" && hadEnded ? "done" : verdictOfRun(heard, judging);
}

function isAway(record: DeviceRecord, now: number): boolean {
  const { device, status } = record;
  if (isOnline(record)) return false;
  if (!device.enrolment) return true;
  // An epoch is the time of its grant, and a device that has just been granted one is about to report.
  const lastSign = Math.max(device.enrolment.at, status.presence?.since ?? 0, status.grant?.epoch ?? 0);
  return now - lastSign >= reconnectGraceMs;
}

const acts = { create: "created again", remove: "deleted", stop: "stopped", start: "started", restart: "restarted" };

/** Says what someone else has since done that the command was not waiting for. */
function overtaking({ device, target }: DeviceRecord, workload: string, watch: Watch): string | undefined {
  if (watch.subject?.type === "drain") return target.drain ? undefined : "the device was undrained";
  if (watch.subject?.type === "undrain" && target.drain) return "the device was drained again";
  if (watch.leaving.includes(device.name)) return device.life === "active" ? "the device is to stay" : undefined;
  const later = target.moves.find((move) => move.workload === workload && (move.change ?? 0) > watch.change);
  if (!later) return undefined;
  return `${later.action === "replace" || later.action === "update" ? "changed" : acts[later.action]} by change ${later.change}`;
}

function judge(record: DeviceRecord, workload: string, judging: Judging, held: Map<string, string>): WorkloadProgress {
  const { device, target, status } = record;
  const { watch, now } = judging;
  const { state, reason, deployment } = workloadView(record, workload);
  const row = (verdict: Verdict, why = reason): WorkloadProgress => ({
    workload,
    deployment,
    verdict,
    state,
    reason: why,
  });
  const removed: WorkloadProgress = { workload, deployment, verdict: "done", state: "removed", reason: "" };
  if (device.life === "gone" && (watch.leaving.includes(device.name) || watch.subject?.type === "drain"))
    return removed;

  const overtaken = overtaking(record, workload, watch);
  if (overtaken) return row("superseded", overtaken);
  const placed = target.placements.some(({ name }) => name === workload);
  const wasRemoved = !placed && target.moves.findLast((move) => move.workload === workload)?.action === "remove";
  const offered = judging.applied.some(({ deployment }) => Object.hasOwn(deployment.workloads, workload));
  const heldBack = placed || (offered && !wasRemoved);
  if (device.drain && !watch.subject && heldBack) return row("draining", "the device is draining");
  const suppliers = judging.applied.filter((listing) => Object.hasOwn(listing.deployment.workloads, workload));
  const holder =
    suppliers.map((listing) => held.get(listing.deployment.name)).find(Boolean) ?? (placed && held.get(deployment));
  if (holder && !watch.subject) return row("blocked", `not admitted by the rollout of ${holder}`);
  const canBeBlocked = !watch.subject || watch.subject.type === "undrain";
  if (canBeBlocked && target.blocks.some((block) => block.workload === workload)) return row("blocked");

  // A device that was never connected was never sent it.
  if (!placed && !status.presence && !status.report) return removed;
  if (isAway(record, now)) return row("offline");
  const verdict = isOnline(record) ? verdictOfReport(record, workload, judging) : "pending";
  return verdict === "done" && !placed ? removed : row(verdict);
}

/** How far one device is with a change, or nothing if the change does not concern it. */
export function deviceProgress(record: DeviceRecord, judging: Judging): DeviceProgress | undefined {
  const { device, deviceAt, target } = record;
  const { watch, applied, now } = judging;
  const deleted = watch.leaving.includes(device.name);
  // Deleted by force: nothing on it moves.
  if (deleted && device.life === "gone" && deviceAt <= watch.change) return undefined;
  const held = heldDeployments(device, judging.catalog, target);
  const workloads = watchedWorkloads(record, watch, applied).map((workload) => judge(record, workload, judging, held));
  const draining =
    watch.subject?.type === "drain" && watch.subject.device === device.name && target.drain !== undefined;
  const busy = (deleted && device.life === "retiring") || (draining && !isCurrent(record));
  if (workloads.length === 0 && !busy) return undefined;
  const offline = (busy && isAway(record, now)) || workloads.some(({ verdict }) => verdict === "offline");
  return { device: device.name, offline, busy, workloads };
}
