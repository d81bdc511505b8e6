/** Compares what the API shows with what podman runs. The two need to agree only once the fleet is quiet. */

import type { WorkloadView } from "../../core/views/workload-view.ts";
import type { Cloud } from "../cloud/cloud.ts";
import { isUp } from "../device/fake-podman.ts";
import type { Gateway } from "../device/gateway.ts";
import type { Simulation } from "../simulation.ts";
import { loops, type Problem } from "./convergence.ts";

function compareRow({ podman }: Gateway, row: WorkloadView): string | undefined {
  const containers = podman.of(row.workload);
  const running = containers.filter(isUp).map(({ inputs }) => inputs.image);
  // A container in a crash loop starts and ends more often than its agent reports.
  const looping = containers.filter(({ inputs }) => loops(inputs)).map(({ inputs }) => inputs.image);
  const isRight =
    row.runningImage === null
      ? running.every((image) => looping.includes(image))
      : [...running, ...looping].includes(row.runningImage);
  return isRight ? undefined : `is shown as running ${row.runningImage}, but runs [${running}]`;
}

function compareGateway(gateway: Gateway, rows: readonly WorkloadView[]): Problem | undefined {
  const { name, podman, boot, isCutOff } = gateway;
  if (isCutOff || !boot.alive) {
    const fresh = rows.find(({ online, offlineSince }) => online || offlineSince === null);
    return fresh && ["staleness", `${fresh.workload} on ${name} is shown as current, but the gateway is out of reach`];
  }
  const hidden = [...podman.containers.values()].find((one) => !rows.some((row) => row.workload === one.workload));
  if (hidden && isUp(hidden)) return ["views", `${hidden.workload} runs on ${name}, but is not shown`];
  for (const row of rows) {
    const wrong = compareRow(gateway, row);
    if (wrong) return ["views", `${row.workload} on ${name} ${wrong}`];
  }
  return undefined;
}

export async function findWrongView(
  sim: Simulation,
  cloud: Cloud,
  gateways: readonly Gateway[],
): Promise<Problem | undefined> {
  const items = await cloud.listWorkloads();
  sim.count("checked views");
  const rowsOf = ({ name }: Gateway): WorkloadView[] => items.filter(({ device }) => device === name);
  return gateways.map((gateway) => compareGateway(gateway, rowsOf(gateway))).find(Boolean);
}
