import type { DeviceView, WorkloadView } from "../../core/fleet/views.ts";
import type { Deployment } from "../../core/model/documents.ts";
import { factPrefix } from "../../core/model/properties.ts";
import { table } from "../../core/table.ts";
import { printable, someOf } from "../../core/text.ts";

export function linkOf({ enrolled, online, deleting, drain, drainWaitsFor }: Omit<DeviceView, "workloads">): string {
  const link = enrolled ? (online ? "online" : "offline") : "not enrolled";
  const waits = drainWaitsFor.length > 0 ? ` (waiting for ${someOf(drainWaitsFor)})` : "";
  return deleting || drain ? `${link}, ${deleting ? "being deleted" : drain}${waits}` : link;
}

export function deviceTable(devices: readonly DeviceView[]): string[] {
  const problems = devices.flatMap(({ name, problems }) => problems.map((problem) => `${name}: ${problem}`));
  const lines = table(
    ["NAME", "STATUS", "IN SYNC", "WORKLOADS", "PROPERTIES"],
    devices.map((device) => {
      const properties = Object.entries(device.properties).filter(([key]) => !key.startsWith(factPrefix));
      const pairs = properties.map(([key, value]) => `${key}=${value}`).join(" ");
      return [device.name, linkOf(device), device.inSync ? "yes" : "no", device.workloads, pairs];
    }),
  );
  return problems.length > 0 ? [...lines, "", ...problems.map(printable)] : lines;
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
