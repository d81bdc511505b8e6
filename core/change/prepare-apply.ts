import type { Catalog, DeploymentRevision } from "../catalog/catalog.ts";
import type { DeviceEdit } from "../catalog/device-edit.ts";
import { replacedBy } from "../documents/deployment/deployment.ts";
import { describeCycle, findCycle } from "../documents/workload/dependency-cycles.ts";
import { digestValue } from "../util/digest.ts";
import { ValidationError } from "../util/errors.ts";
import type { ChangeRequest } from "./change-request.ts";
import { isNoOp, type PendingChange, prepareEdits, type Snapshot, withRules } from "./pending-change.ts";

type Edges = Map<string, { dependsOn: Record<string, true> }>;

function link(edges: Edges, from: string, to: readonly string[]): void {
  edges.set(from, {
    dependsOn: { ...edges.get(from)?.dependsOn, ...Object.fromEntries(to.map((name) => [name, true])) },
  });
}

/** A cycle across devices can be seen only among deployments that name theirs. */
function checkCycles({ revisions }: Catalog): void {
  const [replacing, depending]: [Edges, Edges] = [new Map(), new Map()];
  const all = revisions.map(({ deployment }) => deployment);
  for (const deployment of all) link(replacing, deployment.name, replacedBy(deployment));
  const circle = findCycle(replacing);
  if (circle) throw new ValidationError(`deployments replace each other: ${circle.join(" → ")}`);

  const needs = all.flatMap(({ devices = [], workloads }) =>
    Object.entries(workloads).map(([name, { dependsOn = {} }]) => ({ devices, name, needed: Object.keys(dependsOn) })),
  );
  if (!needs.some(({ needed }) => needed.some((name) => name.includes("/")))) return;
  for (const { devices, name, needed } of needs) {
    for (const device of devices)
      link(
        depending,
        `${device}/${name}`,
        needed.map((other) => (other.includes("/") ? other : `${device}/${other}`)),
      );
  }
  const cycle = findCycle(depending);
  if (cycle) throw new ValidationError(describeCycle(cycle));
}

export function prepareApply(
  snapshot: Snapshot,
  { documents, folder, prune }: Extract<ChangeRequest, { type: "apply" }>,
): PendingChange {
  const edits: DeviceEdit[] = [];
  const revisions = new Map<string, DeploymentRevision | undefined>();
  const owners = new Map(Object.entries(snapshot.catalog.owners));
  for (const document of documents) {
    if (document.kind === "Device") edits.push({ type: "declare", name: document.name, document });
    else if (document.kind === "Deployment")
      revisions.set(document.name, { revisionDigest: digestValue(document), deployment: document });
  }
  const adopted = folder ? [...revisions.keys()].filter((name) => owners.get(name) !== folder) : [];
  for (const [name, owner] of prune ? owners : [])
    if (owner === folder && !revisions.has(name)) revisions.set(name, undefined);

  const rules = documents.filter((document) => document.kind === "DrainRule");
  const pending = withRules(prepareEdits(snapshot, edits, revisions), new Map(rules.map((rule) => [rule.name, rule])));
  if (pending.deployments.length > 0) checkCycles(pending.catalog);
  // Who applied a deployment is worth no change of its own, unless the folder is one that prunes.
  if (!folder || adopted.length === 0 || (isNoOp(pending) && !prune)) return pending;
  return {
    ...pending,
    adopted,
    catalog: {
      ...pending.catalog,
      owners: { ...pending.catalog.owners, ...Object.fromEntries(adopted.map((name) => [name, folder])) },
    },
  };
}
