import type { DeviceState, LoggedMove } from "../change/fold.ts";
import { propertiesOf } from "../model/device.ts";
import type { Properties } from "../model/properties.ts";
import type { Env } from "../model/workload.ts";
import { isPassing, type WorkloadState } from "../protocol/messages.ts";
import { sortedUnique } from "../records.ts";
import { plural } from "../text.ts";
import { type Status, standing, type WorkloadStatus } from "./status.ts";
import { twinsSeen } from "./twins.ts";

/** All that is known of one device. */
export type DeviceRecord = DeviceState & { status: Status };

export type WorkloadView = {
  device: string;
  workload: string;
  deployment: string;
  state: WorkloadState;
  reason: string;
  image: string | null;
  digest: string | null;
  arch: string | null;
  health: WorkloadStatus["health"] | null;
  /** True while a drain waits for it. */
  holdsDrain: boolean;
  /** When false, the state is the last one heard. */
  online: boolean;
};

/** `failing` is also one that is blocked, or too new for its agent. */
export type WorkloadCondition = "failing" | "changing" | "stopped" | "healthy";

/** A workload's target, beside the device's last word on it. */
export type WorkloadDetail = WorkloadView & {
  condition: WorkloadCondition;
  wanted: "running" | "stopped" | "drained" | "absent";
  /** `current` is false while the device speaks of older inputs than its target has. */
  reported: { state: WorkloadState; current: boolean; since: string; restarts: number } | null;
};

export type DeviceView = {
  name: string;
  online: boolean;
  enrolled: boolean;
  deleting: boolean;
  drain: "draining" | "drained" | null;
  /** The workloads that a drain is waiting for. */
  drainWaitsFor: string[];
  problems: string[];
  properties: Properties;
  revision: number;
  acknowledgedRevision: number | null;
  inSync: boolean;
  workloads: number;
};

export type DeviceDetail = Omit<DeviceView, "workloads"> & {
  /** When it last connected or disconnected. */
  since: string | null;
  accepts: string | null;
  env: Record<string, Env>;
  workloads: WorkloadDetail[];
  moves: readonly LoggedMove[];
};

export function isOnline({ device, status }: DeviceRecord): boolean {
  return device.enrolment !== undefined && status.presence?.online === true;
}

/** What the device says of the workload, knowing its present inputs. During a drain that may be of an old container. */
export function informedStatus({ target, status }: DeviceRecord, workload: string): WorkloadStatus | undefined {
  const placement = target.placements.find(({ name }) => name === workload);
  const row = status.report?.workloads.find(({ name, hash }) => name === workload && hash === placement?.resolved.hash);
  return row?.outdated && !target.drain ? undefined : row;
}

/** What the device says of the workload as its target now has it; nothing while it speaks of older inputs. */
export function currentStatus(record: DeviceRecord, workload: string): WorkloadStatus | undefined {
  const row = informedStatus(record, workload);
  return row?.outdated ? undefined : row;
}

export function workloadView(record: DeviceRecord, workload: string): WorkloadView {
  const { device, target, status } = record;
  const placement = target.placements.find(({ name }) => name === workload);
  const block = target.blocks.find((candidate) => candidate.workload === workload);
  const reported = status.report?.workloads.find(({ name }) => name === workload);
  const online = isOnline(record);
  const lastMove = target.moves.findLast((move) => move.workload === workload);
  const departing = !placement && reported !== undefined;
  const heard =
    departing && standing(status.report, target) === "current" ? reported : informedStatus(record, workload);
  // A problem of the device's, such as a full disk, may be why it has not taken its target.
  const problems = standing(status.report, target) === "behind" ? (status.report?.problems ?? []) : [];
  const unheard = online
    ? problems.join("; ")
    : device.enrolment
      ? "the device is offline"
      : "the device is not enrolled";
  return {
    device: device.name,
    workload,
    deployment: placement?.deployment ?? block?.deployments[0] ?? lastMove?.deployment ?? "",
    state: heard?.state ?? (departing ? "stopping" : "pending"),
    reason: block?.reason ?? (heard ? (heard.reason ?? "") : unheard),
    image: placement && "image" in placement.resolved.inputs ? placement.resolved.inputs.image : null,
    health: heard?.health ?? null,
    holdsDrain: heard?.drain !== undefined,
    digest: reported?.digest ?? null,
    arch: device.facts["drover.arch"]?.toString() ?? null,
    online,
  };
}

export function workloadViews(record: DeviceRecord): WorkloadView[] {
  const { target, status } = record;
  const present = [...target.placements, ...(status.report?.workloads ?? [])].map(({ name }) => name);
  const names = sortedUnique([...present, ...target.blocks.map(({ workload }) => workload)]);
  return names.map((name) => workloadView(record, name));
}

export function conditionOf(record: DeviceRecord, { workload, state, health }: WorkloadView): WorkloadCondition {
  const blocked =
    record.target.blocks.some((block) => block.workload === workload) || currentStatus(record, workload)?.lacks?.length;
  if (blocked || state === "failed" || state === "retrying" || health === "unhealthy") return "failing";
  if (isPassing(state) || state === "waiting" || health === "starting") return "changing";
  return state === "stopped" ? "stopped" : "healthy";
}

function wantedOf({ target }: DeviceRecord, workload: string): WorkloadDetail["wanted"] {
  const placement = target.placements.find(({ name }) => name === workload);
  if (!placement) return "absent";
  if (placement.order?.stopped) return "stopped";
  return target.drain && placement.resolved.settings.drain !== "keep" ? "drained" : "running";
}

function workloadDetail(record: DeviceRecord, view: WorkloadView): WorkloadDetail {
  const heard = record.status.report?.workloads.find(({ name }) => name === view.workload);
  const reported = heard && {
    state: heard.state,
    current: heard === currentStatus(record, view.workload),
    since: new Date(heard.since).toISOString(),
    restarts: heard.restarts ?? 0,
  };
  return {
    ...view,
    condition: conditionOf(record, view),
    wanted: wantedOf(record, view.workload),
    reported: reported ?? null,
  };
}

function problemsOf({ status }: DeviceRecord, now: number): string[] {
  const twins = twinsSeen(status.holder, now);
  const cloned = `its identity is also on ${plural(twins, "other machine")}, as after cloning a disk; enrol those under names of their own`;
  return [...(twins > 0 ? [cloned] : []), ...(status.report?.problems ?? [])];
}

export function deviceView(record: DeviceRecord, now: number): DeviceView {
  const { device, target, status } = record;
  const inSync = standing(status.report, target) === "current";
  const holding = status.report?.workloads.filter(({ drain, state }) => drain !== undefined || isPassing(state)) ?? [];
  return {
    name: device.name,
    online: isOnline(record),
    enrolled: device.enrolment !== undefined,
    deleting: device.life === "retiring",
    properties: propertiesOf(device),
    revision: target.revision,
    acknowledgedRevision: status.report?.revision ?? null,
    inSync,
    drain: target.drain ? (inSync && holding.length === 0 ? "drained" : "draining") : null,
    drainWaitsFor: target.drain ? holding.map(({ name }) => name) : [],
    problems: problemsOf(record, now),
    workloads: target.placements.length,
  };
}

export function deviceDetail(record: DeviceRecord, now: number): DeviceDetail {
  const { device, target, status } = record;
  return {
    ...deviceView(record, now),
    since: status.presence ? new Date(status.presence.since).toISOString() : null,
    accepts: device.declaration?.accepts ?? null,
    env: device.declaration?.env ?? {},
    workloads: workloadViews(record).map((view) => workloadDetail(record, view)),
    moves: target.moves,
  };
}
