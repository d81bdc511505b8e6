import * as z from "zod";
import { failuresInARow, type WorkloadState } from "../protocol/messages.ts";
import { sortedUnique } from "../records.ts";
import { type Catalog, matchingListings } from "../target/catalog.ts";
import { currentStatus, type DeviceRecord, isOnline, workloadView } from "./views.ts";

/** What a command waits for. The control plane gives it out with each commit. */
export const Watch = z.object({
  change: z.int().min(0),
  /** False if the command stored nothing, so that what `change` moved is not its concern. */
  stored: z.boolean(),
  /** Every workload of these is watched, moved or not. */
  deployments: z.array(z.string()),
  /** Devices that the command found as it wanted them. It waits for what their last edit moved. */
  unchanged: z.array(z.string()),
  /** Devices that the command deletes. */
  leaving: z.array(z.string()),
});
export type Watch = z.infer<typeof Watch>;

export type Verdict = "pending" | "done" | "stopped" | "failed" | "blocked" | "superseded" | "offline";
export type WorkloadProgress = { workload: string; verdict: Verdict; state: WorkloadState | "removed"; reason: string };

/** `leaving` is a device whose deletion has not finished, which can be so with no workload left. */
export type DeviceProgress = { device: string; offline: boolean; leaving: boolean; workloads: WorkloadProgress[] };

/** `applied` holds the watched deployments as they were at the watched change. */
export type Judging = { watch: Watch; applied: Catalog; settleMs: number; now: number };

/** A device that has just enrolled or dropped its link is usually there within this. */
const reconnectGraceMs = 3000;

function watchedWorkloads(record: DeviceRecord, { watch, applied }: Judging): string[] {
  const { device, deviceAt, target } = record;
  const edited = watch.unchanged.includes(device.name) ? deviceAt : undefined;
  const isOurs = ({ change }: { change?: number }): boolean =>
    change !== undefined && ((watch.stored && change === watch.change) || change === edited);
  // An identical workload of another deployment is this one's too, so names count and suppliers do not.
  const offered = matchingListings(device, applied).flatMap(({ deployment }) => Object.keys(deployment.workloads));
  const firstLater = (name: string): string | undefined =>
    target.moves.find((move) => move.workload === name && (move.change ?? 0) > watch.change)?.action;
  const lost = target.moves.filter(
    (move) => (move.change ?? 0) > watch.change && watch.deployments.includes(move.deployment),
  );
  const thenPresent = [...offered, ...lost.map(({ workload }) => workload)].filter(
    (name) => firstLater(name) !== "create",
  );
  return sortedUnique([
    ...thenPresent,
    ...[...target.moves, ...target.blocks].filter(isOurs).map(({ workload }) => workload),
  ]);
}

function verdictOfReport(record: DeviceRecord, workload: string, { settleMs, now }: Judging): Verdict {
  const { target, status } = record;
  const movedIn = target.moves.findLast((move) => move.workload === workload)?.revision ?? 0;
  if (!status.report || status.report.revision < movedIn) return "pending";
  const placed = target.placements.some(({ name }) => name === workload);
  const heard = placed
    ? currentStatus(record, workload)
    : status.report.workloads.find(({ name }) => name === workload);
  if (!heard) return placed ? "pending" : "done";
  if (heard.state === "retrying" && (heard.failures ?? 0) >= failuresInARow) return "failed";
  if (!placed) return "pending";
  if (heard.lacks?.length) return "blocked";
  if (heard.state === "running") return now - heard.since >= settleMs ? "done" : "pending";
  if (heard.state === "succeeded") return "done";
  return heard.state === "stopped" || heard.state === "failed" ? heard.state : "pending";
}

function isAway(record: DeviceRecord, now: number): boolean {
  const { device, status } = record;
  if (isOnline(record)) return false;
  return !device.enrolment || now - Math.max(device.enrolment.at, status.presence?.since ?? 0) >= reconnectGraceMs;
}

function judge(record: DeviceRecord, workload: string, judging: Judging): WorkloadProgress {
  const { device, target, status } = record;
  const { state, reason } = workloadView(record, workload);
  const removed: WorkloadProgress = { workload, verdict: "done", state: "removed", reason: "" };
  if (device.life === "gone" && judging.watch.leaving.includes(device.name)) return removed;

  const later = target.moves.find((move) => move.workload === workload && (move.change ?? 0) > judging.watch.change);
  if (later) {
    const act = later.action === "remove" ? "deleted" : later.action === "create" ? "created again" : "changed";
    return { workload, verdict: "superseded", state, reason: `${act} by change ${later.change}` };
  }
  if (target.blocks.some((block) => block.workload === workload))
    return { workload, verdict: "blocked", state, reason };

  const placed = target.placements.some(({ name }) => name === workload);
  // A device that was never connected was never sent it.
  if (!placed && !status.presence && !status.report) return removed;
  if (isAway(record, judging.now)) return { workload, verdict: "offline", state, reason };
  const verdict = isOnline(record) ? verdictOfReport(record, workload, judging) : "pending";
  return verdict === "done" && !placed ? removed : { workload, verdict, state, reason };
}

/** How far one device is with a change, or nothing if the change does not concern it. */
export function deviceProgress(record: DeviceRecord, judging: Judging): DeviceProgress | undefined {
  const { device, deviceAt } = record;
  const deleted = judging.watch.leaving.includes(device.name);
  // Deleted by force: nothing on it moves.
  if (deleted && device.life === "gone" && deviceAt <= judging.watch.change) return undefined;
  const leaving = deleted && device.life === "retiring";
  const workloads = watchedWorkloads(record, judging).map((workload) => judge(record, workload, judging));
  if (workloads.length === 0 && !leaving) return undefined;
  const offline = (leaving && isAway(record, judging.now)) || workloads.some(({ verdict }) => verdict === "offline");
  return { device: device.name, offline, leaving, workloads };
}
