import type { Change } from "../../core/catalog/change.ts";
import type { ChangeRequest } from "../../core/change/change-request.ts";
import type { Properties } from "../../core/constraint/values.ts";
import type { Deployment } from "../../core/documents/deployment/deployment.ts";
import type { Workload } from "../../core/documents/workload/workload.ts";
import type { Target } from "../../core/target/target.ts";
import { sameValue } from "../../core/util/digest.ts";

type Device = { properties: Properties; isDraining: boolean; isDeleted: boolean };

/** What operators have asked for, in the order in which it was committed. It shares no code with the control plane. */
export type Model = {
  deployments: Map<string, Deployment>;
  /** Deployments whose definition on a device, or deletion from it, is up to a rollout or the history. */
  unsure: Set<string>;
  devices: Map<string, Device>;
  committed: Set<string>;
};

export const emptyModel = (): Model => ({
  deployments: new Map(),
  unsure: new Set(),
  devices: new Map(),
  committed: new Set(),
});

export function record(model: Model, change: Change, proposal: ChangeRequest | undefined): void {
  model.committed.add(change.id);
  for (const { name, type } of change.devices) {
    if (type === "enroll")
      model.devices.set(name, { properties: { site: "north" }, isDraining: false, isDeleted: false });
  }
  const device = proposal && "device" in proposal ? model.devices.get(proposal.device) : undefined;
  if (proposal?.type === "apply") {
    for (const document of proposal.documents as Deployment[]) {
      model.deployments.set(document.name, document);
      if (document.rollout) model.unsure.add(document.name);
    }
  } else if (proposal?.type === "delete") {
    for (const name of proposal.deployments) model.deployments.delete(name);
    for (const name of proposal.devices) Object.assign(model.devices.get(name) ?? {}, { isDeleted: true });
  } else if (proposal?.type === "rollback") model.unsure.add(proposal.deployment);
  else if (proposal?.type === "set") Object.assign(device?.properties ?? {}, proposal.properties);
  else if (device && (proposal?.type === "drain" || proposal?.type === "undrain"))
    device.isDraining = proposal.type === "drain";
}

/** A workload is called after its deployment, so that there is one supplier for each name. */
export const deploymentOf = (workload: string): string => workload.replace(/-.*/, "");

function expectedOn({ properties }: Device, { deployments }: Model): Map<string, Workload> {
  const matching = [...deployments.values()].filter(({ all, where }) => all || where === `site == ${properties.site}`);
  return new Map(matching.flatMap(({ workloads }) => Object.entries(workloads)));
}

/** Says how a device's stored target departs from what was asked for, if it does. */
export function departure(model: Model, name: string, { placements, drain }: Target): string | undefined {
  const device = model.devices.get(name);
  if (!device || device.isDeleted) return undefined;
  if (device.isDraining !== (drain !== undefined)) return device.isDraining ? "lacks its drain" : "still drains";
  const expected = expectedOn(device, model);
  for (const workload of new Set([...expected.keys(), ...placements.map((placement) => placement.name)])) {
    if (model.unsure.has(deploymentOf(workload))) continue;
    const [asked, inputs] = [expected.get(workload), placements.find(({ name }) => name === workload)?.resolved.inputs];
    if (!asked) return `has ${workload}, which nothing puts there`;
    if (device.isDraining) continue;
    if (!inputs || !("image" in inputs)) return `lacks ${workload}`;
    const env = Object.keys(asked.env ?? {}).sort();
    const isRight =
      inputs.image === asked.image &&
      sameValue(Object.keys(inputs.env ?? {}).sort(), env) &&
      (!env.includes("SITE") || inputs.env?.SITE === device.properties.site);
    if (!isRight) return `has ${workload} as ${JSON.stringify(inputs)}`;
  }
  return undefined;
}
