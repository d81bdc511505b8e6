import { sameValue } from "../digest.ts";
import { messageOf, Refusal } from "../errors.ts";
import { describeFieldChange, fieldChanges } from "../explain/field-changes.ts";
import { limits } from "../limits.ts";
import type { Device } from "../model/device.ts";
import type { DrainRule } from "../model/documents.ts";
import { checkPropertyCount } from "../model/properties.ts";
import { compareText, omit, own, sortedUnique } from "../records.ts";
import type { Catalog, Listing } from "../target/catalog.ts";
import type { Placement } from "../target/target.ts";
import { type Change, type DeploymentEdit, type DeviceEdit, editDevice, type Scope } from "./change.ts";

/** A change that has no number yet. It holds only what differs from the present. */
export type Draft = Omit<Change, "number" | "id" | "at" | "by" | "index"> & { catalog: Catalog };

/** The present, as far as a draft needs it: the catalog, and the devices that the act names. */
export type Present = {
  catalog: Catalog;
  device(name: string): Device;
  placements(name: string): readonly Placement[];
  /** The number of the last change. */
  head: number;
  now: number;
};

/** A deployment's new revision, or undefined to delete it. */
type Revisions = ReadonlyMap<string, Listing | undefined>;

export function scopeOf(listings: readonly Pick<Listing, "deployment">[], devices: readonly string[]): Scope {
  if (listings.some(({ deployment }) => !deployment.devices)) return "all";
  return sortedUnique([...devices, ...listings.flatMap(({ deployment }) => deployment.devices ?? [])]);
}

export function isEmptyDraft(draft: Draft): boolean {
  const { deployments, devices, force, secret, rollouts, adopted, rules } = draft;
  return deployments.length + devices.length === 0 && !force && !secret && !rollouts && !adopted && !rules;
}

/** Gives nothing for an edit that changes nothing. */
function withDiff(present: Present, edit: DeviceEdit): DeviceEdit[] {
  const before = present.device(edit.name);
  const after = editDevice(before, edit);
  try {
    checkPropertyCount(after.properties);
  } catch (error) {
    throw new Refusal(`device ${edit.name}: ${messageOf(error)}`);
  }
  if (edit.type !== "command" && sameValue(before, after)) return [];
  const shown = ({ properties, declaration }: Device): unknown => ({
    properties,
    accepts: declaration?.accepts,
    env: declaration?.env,
  });
  return [
    { ...edit, diff: edit.type === "forget" ? [] : fieldChanges(shown(before), shown(after)).map(describeFieldChange) },
  ];
}

export function draftEdits(present: Present, deviceEdits: DeviceEdit[], revisions: Revisions = new Map()): Draft {
  const listings = new Map(present.catalog.listings.map((listing) => [listing.deployment.name, listing]));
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
  const devices = deviceEdits.flatMap((edit) => withDiff(present, edit));
  const sorted = [...listings.values()].sort((a, b) => compareText(a.deployment.name, b.deployment.name));
  return {
    catalog: {
      ...present.catalog,
      listings: sorted,
      owners: omit(
        present.catalog.owners,
        deployments.flatMap(({ name, after }) => (after ? [] : name)),
      ),
    },
    deployments,
    devices,
    scope: scopeOf(
      touched,
      devices.map(({ name }) => name),
    ),
  };
}

/** Adds new drain rules to a draft, and with undefined their deletion. */
export function withRules(draft: Draft, edits: ReadonlyMap<string, DrainRule | undefined>): Draft {
  const changed = [...edits].filter(([name, rule]) => !sameValue(own(draft.catalog.rules, name), rule));
  if (changed.length === 0) return draft;
  const all = new Map([...Object.entries(draft.catalog.rules), ...changed]);
  const rules = Object.fromEntries([...all].flatMap(([name, rule]) => (rule ? [[name, rule]] : [])));
  const noted = changed.map(([name, rule]) => ({ name, type: rule ? "set" : "delete" }) as const);
  return { ...draft, catalog: { ...draft.catalog, rules }, rules: noted, scope: "all" };
}
