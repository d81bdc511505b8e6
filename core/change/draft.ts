import { digestOf, sameValue } from "../digest.ts";
import { messageOf, Refusal } from "../errors.ts";
import { limits } from "../limits.ts";
import type { Device } from "../model/device.ts";
import { checkPropertyCount } from "../model/properties.ts";
import { compareText, sortedUnique } from "../records.ts";
import type { Catalog, Listing } from "../target/catalog.ts";
import { didYouMean } from "../text.ts";
import { type DeploymentEdit, type DeviceEdit, editDevice, type Scope } from "./change.ts";
import type { Proposal } from "./proposal.ts";

/** A change that has no number yet. It holds only what differs from the present. */
export type Draft = { catalog: Catalog; deployments: DeploymentEdit[]; devices: DeviceEdit[]; scope: Scope };

/** The present, as far as a draft needs it: the catalog, and the devices that the act names. */
export type Present = { catalog: Catalog; device: (name: string) => Device };

/** A deployment's new revision, or undefined to delete it. */
type Revisions = ReadonlyMap<string, Listing | undefined>;

export function scopeOf(listings: readonly Pick<Listing, "deployment">[], devices: readonly string[]): Scope {
  if (listings.some(({ deployment }) => !deployment.devices)) return "all";
  return sortedUnique([...devices, ...listings.flatMap(({ deployment }) => deployment.devices ?? [])]);
}

export function isEmptyDraft(draft: Draft): boolean {
  return draft.deployments.length + draft.devices.length === 0;
}

function changesDevice(present: Present, edit: DeviceEdit): boolean {
  const before = present.device(edit.name);
  const after = editDevice(before, edit);
  try {
    checkPropertyCount(after.properties);
  } catch (error) {
    throw new Refusal(`device ${edit.name}: ${messageOf(error)}`);
  }
  return !sameValue(before, after);
}

export function draftEdits(present: Present, deviceEdits: DeviceEdit[], revisions: Revisions = new Map()): Draft {
  const listings = new Map(present.catalog.map((listing) => [listing.deployment.name, listing]));
  const deployments: DeploymentEdit[] = [];
  const touched: Listing[] = [];
  for (const [name, after] of revisions) {
    const before = listings.get(name);
    if (before?.source === after?.source) continue;
    deployments.push({ name, before: before?.source, after: after?.source });
    touched.push(...[before, after].filter((listing) => listing !== undefined));
    if (after) listings.set(name, after);
    else listings.delete(name);
  }
  if (listings.size > limits.deployments) {
    throw new Refusal(`${listings.size} deployments are over the limit of 2,000`);
  }
  const devices = deviceEdits.filter((edit) => changesDevice(present, edit));
  const catalog = [...listings.values()].sort((a, b) => compareText(a.deployment.name, b.deployment.name));
  return {
    catalog,
    deployments,
    devices,
    scope: scopeOf(
      touched,
      devices.map(({ name }) => name),
    ),
  };
}

function existing(present: Present, name: string): Device {
  const device = present.device(name);
  if (device.life === "gone") throw new Refusal(`there is no device "${name}"; "drover get devices" lists them`);
  return device;
}

function draftDelete(present: Present, proposal: Extract<Proposal, { type: "delete" }>): Draft {
  const known = present.catalog.map(({ deployment }) => deployment.name);
  const missing = proposal.deployments.find((name) => !known.includes(name));
  if (missing !== undefined && !proposal.ignoreMissing) {
    throw new Refusal(`there is no deployment "${missing}"${didYouMean(missing, known)}`);
  }
  const edits = sortedUnique(proposal.devices).map((name): DeviceEdit => {
    const { enrolment } = proposal.ignoreMissing ? present.device(name) : existing(present, name);
    return { name, type: enrolment && !proposal.force ? "retire" : "forget" };
  });
  return draftEdits(present, edits, new Map(proposal.deployments.map((name) => [name, undefined])));
}

export function draftProposal(present: Present, proposal: Proposal): Draft {
  switch (proposal.type) {
    case "apply": {
      const edits: DeviceEdit[] = [];
      const revisions = new Map<string, Listing>();
      for (const document of proposal.documents) {
        if (document.kind === "Device") edits.push({ type: "declare", name: document.name, document });
        else revisions.set(document.name, { source: digestOf(document), deployment: document });
      }
      return draftEdits(present, edits, revisions);
    }
    case "delete":
      return draftDelete(present, proposal);
    case "set":
      return draftEdits(present, [
        { type: "set", name: existing(present, proposal.device).name, properties: proposal.properties },
      ]);
    case "unset":
      return draftEdits(present, [
        { type: "unset", name: existing(present, proposal.device).name, keys: proposal.keys },
      ]);
  }
}
