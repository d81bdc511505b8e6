import {
  conditionOf,
  type DeviceRecord,
  type DeviceView,
  deviceView,
  type WorkloadDetail,
  workloadViews,
} from "./views.ts";

export type WorkloadSummary = Pick<WorkloadDetail, "workload" | "deployment" | "state" | "reason" | "condition">;

/** Enough of a device to show a whole fleet by. */
export type DeviceSummary = Omit<DeviceView, "workloads" | "revision" | "acknowledgedRevision"> & {
  workloads: WorkloadSummary[];
};

export function deviceSummary(record: DeviceRecord, now: number): DeviceSummary {
  const { revision: _, acknowledgedRevision: __, ...device } = deviceView(record, now);
  const workloads = workloadViews(record).map((view) => {
    const { workload, deployment, state, reason } = view;
    return { workload, deployment, state, reason, condition: conditionOf(record, view) };
  });
  return { ...device, workloads };
}
