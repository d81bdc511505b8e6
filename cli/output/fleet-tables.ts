import type { Deployment } from "../../core/documents/deployment/deployment.ts";
import { groupBy, sortedUnique } from "../../core/util/records.ts";
import { printable, summarizeNames } from "../../core/util/text.ts";
import { factPrefix } from "../../core/validation/names.ts";
import type { DeviceView } from "../../core/views/device-view.ts";
import type { WorkloadView } from "../../core/views/workload-view.ts";
import { table } from "../../terminal/table.ts";

export function describeConnectivity({
  enrolled,
  online,
  deleting,
  drain,
  drainWaitsFor,
}: Omit<DeviceView, "workloads">): string {
  const link = enrolled ? (online ? "online" : "offline") : "not enrolled";
  const waits = drainWaitsFor.length > 0 ? ` (waiting for ${summarizeNames(drainWaitsFor)})` : "";
  return deleting || drain ? `${link}, ${deleting ? "being deleted" : drain}${waits}` : link;
}

export function deviceTable(devices: readonly DeviceView[]): string[] {
  const problems = devices.flatMap(({ name, problems }) => problems.map((problem) => `${name}: ${problem}`));
  const lines = table(
    ["NAME", "STATUS", "IN SYNC", "WORKLOADS", "PROPERTIES"],
    devices.map((device) => {
      const properties = Object.entries(device.properties).filter(([key]) => !key.startsWith(factPrefix));
      const pairs = properties.map(([key, value]) => `${key}=${value}`).join(" ");
      return [device.name, describeConnectivity(device), device.inSync ? "yes" : "no", device.workloads, pairs];
    }),
  );
  return problems.length > 0 ? [...lines, "", ...problems.map(printable)] : lines;
}

/** Finds image tags that run as different digests, which happens when a tag is pushed again between two pulls. */
export function digestDrift(workloads: readonly WorkloadView[]): string[] {
  const running = workloads.filter(({ image, digest, state }) => image && digest && state === "running");
  // A tag is expected to have a different digest on each architecture.
  return [...groupBy(running, ({ image, arch }) => `${image}${arch ? ` (${arch})` : ""}`)].flatMap(([image, rows]) => {
    const digests = groupBy(rows, ({ digest }) => digest ?? "");
    const where = [...digests].map(
      ([digest, alike]) =>
        `${digest.slice(0, 19)} on ${summarizeNames(sortedUnique(alike.map(({ device }) => device)))}`,
    );
    return digests.size > 1 ? printable(`${image} runs as ${digests.size} different digests: ${where.join("; ")}`) : [];
  });
}

export function workloadTable(workloads: readonly WorkloadView[]): string[] {
  const drift = digestDrift(workloads);
  const lines = table(
    ["DEVICE", "WORKLOAD", "DEPLOYMENT", "STATE", "REASON"],
    workloads.map(({ device, workload, deployment, state, reason, online }) => {
      return [device, workload, deployment, online || state === "pending" ? state : `${state} (offline)`, reason];
    }),
  );
  return drift.length > 0 ? [...lines, "", ...drift] : lines;
}

function describeSelector({ where, devices }: Deployment): string {
  if (devices) return devices.length > 0 ? `devices ${summarizeNames(devices)}` : "no device";
  return where === undefined ? "all devices" : `where ${where}`;
}

export function deploymentTable(deployments: readonly Deployment[]): string[] {
  return table(
    ["NAME", "PRIORITY", "WORKLOADS", "RUNS ON"],
    deployments.map((deployment) => {
      const { name, priority = 0, workloads } = deployment;
      return [name, priority, summarizeNames(Object.keys(workloads)), describeSelector(deployment)];
    }),
  );
}
