import type { Catalog } from "../catalog/catalog.ts";
import { allProperties } from "../catalog/device.ts";
import { matchingRevisions, selects } from "../catalog/matching.ts";
import type { Deployment } from "../documents/deployment/deployment.ts";
import { replacedBy } from "../documents/deployment/deployment.ts";
import type { DeviceRecord } from "../status/device-record.ts";
import { acknowledgedStatus } from "../status/device-record.ts";
import type { Action } from "../target/diff.ts";
import { pinnedDeployments } from "../target/workloads/pinning.ts";
import type { WorkloadView } from "../views/workload-view.ts";
import { workloadViews } from "../views/workload-view.ts";
import { type ExplainedConstraint, explainConstraint } from "./terms.ts";

/** One deployment that defines the workload, and how it fared on the device. */
export type Candidate = {
  deployment: string;
  priority: number;
  outcome: "wins" | "identical" | "outranked" | "conflicts" | "replaced" | "not selected" | "not accepted";
  /** What outranks or replaces it. */
  by?: string;
  where?: ExplainedConstraint;
  devices?: string[];
  accepts?: ExplainedConstraint;
};

export type LastRestart = { at: string } & (
  | { cause: "change"; action: Action; fields: string[]; change: number | null; by: string | null }
  | { cause: "exit"; reason: string; restarts: number }
  | { cause: "stop"; reason: string }
);

export type Why = Pick<WorkloadView, "device" | "workload" | "online" | "reason"> & {
  state: WorkloadView["state"] | "absent";
  deployment: string | null;
  candidates: Candidate[];
  waitingFor: string[];
  lastRestart: LastRestart | null;
};

function candidatesOf({ device, target }: DeviceRecord, catalog: Catalog, workload: string): Candidate[] {
  const defines = ({ workloads }: Deployment): boolean => Object.hasOwn(workloads, workload);
  const matching = matchingRevisions(device, catalog.revisions).map(({ deployment }) => deployment);
  const supplier = target.placements.find(({ name }) => name === workload)?.deployment;
  const rank = ({ priority = 0, name }: Deployment): number => priority * 2 + Number(name === supplier);
  const [best] = matching.filter(defines).sort((a, b) => rank(b) - rank(a));
  const conflicts = target.blocks.some((block) => block.workload === workload && block.cause === "conflict");
  const own = device.declaration?.accepts;

  return catalog.revisions
    .map(({ deployment }) => deployment)
    .filter(defines)
    .map((deployment) => {
      const { name, priority = 0, where, devices } = deployment;
      const accepts = own === undefined ? undefined : explainConstraint(own, deployment.properties ?? {});
      const known = {
        deployment: name,
        priority,
        devices,
        accepts,
        where: where === undefined ? undefined : explainConstraint(where, allProperties(device)),
      };
      if (!selects(deployment, device) || device.phase !== "active") return { ...known, outcome: "not selected" };
      if (accepts?.result === false) return { ...known, outcome: "not accepted" };
      if (!matching.includes(deployment)) {
        const replacers = catalog.revisions.filter(
          (other) => replacedBy(other.deployment).includes(name) && selects(other.deployment, device),
        );
        return { ...known, outcome: "replaced", by: replacers[0]?.deployment.name };
      }
      if (priority < (best?.priority ?? 0)) return { ...known, outcome: "outranked", by: best?.name };
      return { ...known, outcome: conflicts ? "conflicts" : deployment === best ? "wins" : "identical" };
    });
}

function lastRestartOf(record: DeviceRecord, workload: string): LastRestart | null {
  const reported = acknowledgedStatus(record, workload);
  const workloadChange = record.target.workloadChanges.findLast(
    (one) => one.workload === workload && one.action !== "update",
  );
  const isOrdered = record.target.placements.some(({ name, override }) => name === workload && override?.stopped);
  if (reported && !isOrdered) {
    const at = new Date(reported.since).toISOString();
    if (reported.state === "stopped") return { at, cause: "stop", reason: reported.reason ?? "" };
    if (reported.exit) return { at, cause: "exit", reason: reported.exit, restarts: reported.restarts ?? 0 };
  }
  if (!workloadChange) return null;
  const { at, action, fields, change = null } = workloadChange;
  return { at: new Date(at).toISOString(), cause: "change", action, fields, change, by: null };
}

/** From the stored target and the last report, so it needs neither the workload nor the device to be there. */
export function explainWorkload(record: DeviceRecord, catalog: Catalog, workload: string, online: boolean): Why {
  const { device, target } = record;
  const view = workloadViews(record).find((candidate) => candidate.workload === workload);
  const candidates = candidatesOf(record, catalog, workload);
  const held = pinnedDeployments(device, catalog, target);
  const holder = [view?.deployment, ...candidates.map(({ deployment }) => deployment)]
    .map((name) => held.get(name ?? ""))
    .find(Boolean);
  const waitingFor = [
    view && ["pending", "waiting", "retrying"].includes(view.state) ? view.reason : "",
    holder ? `the rollout of ${holder} (${catalog.rollouts[holder]?.state}) to admit this device` : "",
    device.drain ? "the device to be undrained" : "",
  ];
  return {
    device: device.name,
    workload,
    online,
    state: view?.state ?? "absent",
    reason: view?.reason ?? "",
    deployment: view?.deployment ?? null,
    candidates,
    waitingFor: waitingFor.filter(Boolean),
    lastRestart: lastRestartOf(record, workload),
  };
}
