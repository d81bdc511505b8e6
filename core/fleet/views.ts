import type { DeviceState, LoggedMove } from "../change/fold.ts";
import { propertiesOf } from "../model/device.ts";
import type { Properties } from "../model/properties.ts";
import type { Env } from "../model/workload.ts";
import type { WorkloadState } from "../protocol/messages.ts";
import { sortedUnique } from "../records.ts";
import { type Status, standing, type WorkloadStatus } from "./status.ts";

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
  /** When false, the state is the last one heard. */
  online: boolean;
};

export type DeviceView = {
  name: string;
  online: boolean;
  enrolled: boolean;
  deleting: boolean;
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
  workloads: WorkloadView[];
  moves: readonly LoggedMove[];
};

export function isOnline({ device, status }: DeviceRecord): boolean {
  return device.enrolment !== undefined && status.presence?.online === true;
}

/** What the device says of the workload as its target now has it; nothing while it speaks of older inputs. */
export function currentStatus({ target, status }: DeviceRecord, workload: string): WorkloadStatus | undefined {
  const placement = target.placements.find(({ name }) => name === workload);
  return status.report?.workloads.find(({ name, hash }) => name === workload && hash === placement?.resolved.hash);
}

export function workloadView(record: DeviceRecord, workload: string): WorkloadView {
  const { device, target, status } = record;
  const placement = target.placements.find(({ name }) => name === workload);
  const block = target.blocks.find((candidate) => candidate.workload === workload);
  const reported = status.report?.workloads.find(({ name }) => name === workload);
  const current = currentStatus(record, workload);
  const online = isOnline(record);
  const lastMove = target.moves.findLast((move) => move.workload === workload);
  const departing = !placement && reported !== undefined;
  const heard = departing && standing(status.report, target) === "current" ? reported : current;
  const unheard = online ? "" : device.enrolment ? "the device is offline" : "the device is not enrolled";
  return {
    device: device.name,
    workload,
    deployment: placement?.deployment ?? block?.deployments[0] ?? lastMove?.deployment ?? "",
    state: heard?.state ?? (departing ? "stopping" : "pending"),
    reason: block?.reason ?? (heard ? (heard.reason ?? "") : unheard),
    image: placement?.resolved.inputs.image ?? null,
    digest: reported?.digest ?? null,
    online,
  };
}

export function workloadViews(record: DeviceRecord): WorkloadView[] {
  const { target, status } = record;
  const present = [...target.placements, ...(status.report?.workloads ?? [])].map(({ name }) => name);
  const names = sortedUnique([...present, ...target.blocks.map(({ workload }) => workload)]);
  return names.map((name) => workloadView(record, name));
}

export function deviceView(record: DeviceRecord): DeviceView {
  const { device, target, status } = record;
  return {
    name: device.name,
    online: isOnline(record),
    enrolled: device.enrolment !== undefined,
    deleting: device.life === "retiring",
    properties: propertiesOf(device),
    revision: target.revision,
    acknowledgedRevision: status.report?.revision ?? null,
    inSync: standing(status.report, target) === "current",
    workloads: target.placements.length,
  };
}

export function deviceDetail(record: DeviceRecord): DeviceDetail {
  const { device, target, status } = record;
  return {
    ...deviceView(record),
    since: status.presence ? new Date(status.presence.since).toISOString() : null,
    accepts: device.declaration?.accepts ?? null,
    env: device.declaration?.env ?? {},
    workloads: workloadViews(record),
    moves: target.moves,
  };
}
