import type { Catalog, DeploymentRevision } from "../catalog/catalog.ts";
import type { Change, DeploymentEdit, Scope } from "../catalog/change.ts";
import type { Device } from "../catalog/device.ts";
import type { DeviceEdit } from "../catalog/device-edit.ts";
import { editDevice } from "../catalog/device-edit.ts";
import type { DrainRule } from "../documents/drain-rule/drain-rule.ts";
import { checkPropertyCount } from "../documents/properties.ts";
import type { Placement } from "../target/target.ts";
import { sameValue } from "../util/digest.ts";
import { errorMessage, ValidationError } from "../util/errors.ts";
import { describeFieldChange, fieldChanges } from "../util/field-changes.ts";
import { limits } from "../util/limits.ts";
import { compareText, omit, own, sortedUnique } from "../util/records.ts";

/** A change that has no number yet. It holds only what differs from the present. */
export type PendingChange = Omit<Change, "number" | "id" | "at" | "by" | "index"> & { catalog: Catalog };

/** The present, as far as a draft needs it: the catalog, and the devices that the act names. */
export type Snapshot = {
  catalog: Catalog;
  device(name: string): Device;
  placements(name: string): readonly Placement[];
  /** The number of the last change. */
  head: number;
  now: number;
};

/** A deployment's new revision, or undefined to delete it. */
type Revisions = ReadonlyMap<string, DeploymentRevision | undefined>;

export function computeScope(
  revisions: readonly Pick<DeploymentRevision, "deployment">[],
  devices: readonly string[],
): Scope {
  if (revisions.some(({ deployment }) => !deployment.devices)) return "all";
  return sortedUnique([...devices, ...revisions.flatMap(({ deployment }) => deployment.devices ?? [])]);
}

export function isNoOp(pending: PendingChange): boolean {
  const { deployments, devices, force, secret, rollouts, adopted, rules } = pending;
  return deployments.length + devices.length === 0 && !force && !secret && !rollouts && !adopted && !rules;
}

/** Gives nothing for an edit that changes nothing. */
function withDiff(snapshot: Snapshot, edit: DeviceEdit): DeviceEdit[] {
  const before = snapshot.device(edit.name);
  const after = editDevice(before, edit);
  try {
    checkPropertyCount(after.properties);
  } catch (error) {
    throw new ValidationError(`device ${edit.name}: ${errorMessage(error)}`);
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

export function prepareEdits(
  snapshot: Snapshot,
  deviceEdits: DeviceEdit[],
  revisions: Revisions = new Map(),
): PendingChange {
  const revisions = new Map(snapshot.catalog.revisions.map((revision) => [revision.deployment.name, revision]));
  const deployments: DeploymentEdit[] = [];
  const touched: DeploymentRevision[] = [];
  for (const [name, after] of revisions) {
    const before = revisions.get(name);
    if (before?.revisionDigest === after?.revisionDigest) continue;
    deployments.push({ name, before: before?.revisionDigest, after: after?.revisionDigest });
    touched.push(...[before, after].filter((revision) => revision !== undefined));
    if (after) revisions.set(name, after);
    else revisions.delete(name);
  }
  if (revisions.size > limits.deployments) {
    throw new ValidationError(`${revisions.size} deployments are over the limit of 2,000`);
  }
  const devices = deviceEdits.flatMap((edit) => withDiff(snapshot, edit));
  const sorted = [...revisions.values()].sort((a, b) => compareText(a.deployment.name, b.deployment.name));
  return {
    catalog: {
      ...snapshot.catalog,
      revisions: sorted,
      owners: omit(
        snapshot.catalog.owners,
        deployments.flatMap(({ name, after }) => (after ? [] : name)),
      ),
    },
    deployments,
    devices,
    scope: computeScope(
      touched,
      devices.map(({ name }) => name),
    ),
  };
}

/** Adds new drain rules to a draft, and with undefined their deletion. */
export function withRules(pending: PendingChange, edits: ReadonlyMap<string, DrainRule | undefined>): PendingChange {
  const changed = [...edits].filter(([name, rule]) => !sameValue(own(pending.catalog.rules, name), rule));
  if (changed.length === 0) return pending;
  const all = new Map([...Object.entries(pending.catalog.rules), ...changed]);
  const rules = Object.fromEntries([...all].flatMap(([name, rule]) => (rule ? [[name, rule]] : [])));
  const noted = changed.map(([name, rule]) => ({ name, type: rule ? "set" : "delete" }) as const);
  return { ...pending, catalog: { ...pending.catalog, rules }, rules: noted, scope: "all" };
}
