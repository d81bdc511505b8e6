import type { DeviceView, WorkloadView } from "../../core/fleet/views.ts";
import type { Deployment } from "../../core/model/documents.ts";
import { factPrefix } from "../../core/model/properties.ts";
import { someOf } from "../../core/text.ts";
import { table } from "./table.ts";

export function linkOf({ enrolled, online, deleting }: Omit<DeviceView, "workloads">): string {
  const link = enrolled ? (online ? "online" : "offline") : "not enrolled";
  return deleting ? `${link}, being deleted` : link;
}

export function deviceTable(devices: readonly DeviceView[]): string[] {
  return table(
    ["NAME", "STATUS", "IN SYNC", "WORKLOADS", "PROPERTIES"],
    devices.map((device) => {
      const properties = Object.entries(device.properties).filter(([key]) => !key.startsWith(factPrefix));
      const pairs = properties.map(([key, value]) => `${key}=${value}`).join(" ");
      return [device.name, linkOf(device), device.inSync ? "yes" : "no", device.workloads, pairs];
    }),
  );
}

export function workloadTable(workloads: readonly WorkloadView[]): string[] {
  return table(
    ["DEVICE", "WORKLOAD", "DEPLOYMENT", "STATE", "REASON"],
    workloads.map(({ device, workload, deployment, state, reason, online }) => {
      return [device, workload, deployment, online || state === "pending" ? state : `${state} (offline)`, reason];
    }),
  );
}

function selectorOf({ where, devices }: Deployment): string {
  if (devices) return devices.length > 0 ? `devices ${someOf(devices)}` : "no device";
  return where === undefined ? "all devices" : `where ${where}`;
}

export function deploymentTable(deployments: readonly Deployment[]): string[] {
  return table(
    ["NAME", "PRIORITY", "WORKLOADS", "RUNS ON"],
    deployments.map((deployment) => {
      const { name, priority = 0, workloads } = deployment;
      return [name, priority, someOf(Object.keys(workloads)), selectorOf(deployment)];
    }),
  );
}
