import { type DeviceRecord, informedStatus, type WorkloadView, workloadViews } from "../fleet/views.ts";
import { propertiesOf } from "../model/device.ts";
import type { Deployment } from "../model/documents.ts";
import { heldDeployments } from "../rollout/hold.ts";
import { type Catalog, matchingListings, replacedBy, selects } from "../target/catalog.ts";
import type { Action } from "../target/diff.ts";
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
  const matching = matchingListings(device, catalog.listings).map(({ deployment }) => deployment);
  const supplier = target.placements.find(({ name }) => name === workload)?.deployment;
  const rank = ({ priority = 0, name }: Deployment): number => priority * 2 + Number(name === supplier);
  const [best] = matching.filter(defines).sort((a, b) => rank(b) - rank(a));
  const conflicts = target.blocks.some((block) => block.workload === workload && block.cause === "conflict");
  const own = device.declaration?.accepts;

  return catalog.listings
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
        where: where === undefined ? undefined : explainConstraint(where, propertiesOf(device)),
      };
      if (!selects(deployment, device) || device.life !== "active") return { ...known, outcome: "not selected" };
      if (accepts?.result === false) return { ...known, outcome: "not accepted" };
      if (!matching.includes(deployment)) {
        const replacers = catalog.listings.filter(
          (other) => replacedBy(other.deployment).includes(name) && selects(other.deployment, device),
        );
        return { ...known, outcome: "replaced", by: replacers[0]?.deployment.name };
      }
      if (priority < (best?.priority ?? 0)) return { ...known, outcome: "outranked", by: best?.name };
      return { ...known, outcome: conflicts ? "conflicts" : deployment === best ? "wins" : "identical" };
    });
}

function lastRestartOf(record: DeviceRecord, workload: string): LastRestart | null {
  const heard = informedStatus(record, workload);
  const move = record.target.moves.findLast((one) => one.workload === workload && one.action !== "update");
  const isOrdered = record.target.placements.some(({ name, order }) => name === workload && order?.stopped);
  if (heard && !isOrdered) {
    const at = new Date(heard.since).toISOString();
    if (heard.state === "stopped") return { at, cause: "stop", reason: heard.reason ?? "" };
    if (heard.exit) return { at, cause: "exit", reason: heard.exit, restarts: heard.restarts ?? 0 };
  }
  if (!move) return null;
  const { at, action, fields, change = null } = move;
  return { at: new Date(at).toISOString(), cause: "change", action, fields, change, by: null };
}

/** From the stored target and the last report, so it needs neither the workload nor the device to be there. */
export function explainWorkload(record: DeviceRecord, catalog: Catalog, workload: string, online: boolean): Why {
  const { device, target } = record;
  const view = workloadViews(record).find((candidate) => candidate.workload === workload);
  const candidates = candidatesOf(record, catalog, workload);
  const held = heldDeployments(device, catalog, target);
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
