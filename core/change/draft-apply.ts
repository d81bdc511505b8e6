import { digestOf } from "../digest.ts";
import { Refusal } from "../errors.ts";
import { describeCycle, findCycle } from "../model/cycles.ts";
import { type Catalog, type Listing, replacedBy } from "../target/catalog.ts";
import type { DeviceEdit } from "./change.ts";
import { type Draft, draftEdits, isEmptyDraft, type Present, withRules } from "./draft.ts";
import type { Proposal } from "./proposal.ts";

type Edges = Map<string, { dependsOn: Record<string, true> }>;

function link(edges: Edges, from: string, to: readonly string[]): void {
  edges.set(from, {
    dependsOn: { ...edges.get(from)?.dependsOn, ...Object.fromEntries(to.map((name) => [name, true])) },
  });
}

/** A cycle across devices can be seen only among deployments that name theirs. */
function checkCycles({ listings }: Catalog): void {
  const [replacing, depending]: [Edges, Edges] = [new Map(), new Map()];
  const all = listings.map(({ deployment }) => deployment);
  for (const deployment of all) link(replacing, deployment.name, replacedBy(deployment));
  const circle = findCycle(replacing);
  if (circle) throw new Refusal(`deployments replace each other: ${circle.join(" → ")}`);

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
  if (cycle) throw new Refusal(describeCycle(cycle));
}

export function draftApply(
  present: Present,
  { documents, folder, prune }: Extract<Proposal, { type: "apply" }>,
): Draft {
  const edits: DeviceEdit[] = [];
  const revisions = new Map<string, Listing | undefined>();
  const owners = new Map(Object.entries(present.catalog.owners));
  for (const document of documents) {
    if (document.kind === "Device") edits.push({ type: "declare", name: document.name, document });
    else if (document.kind === "Deployment")
      revisions.set(document.name, { source: digestOf(document), deployment: document });
  }
  const adopted = folder ? [...revisions.keys()].filter((name) => owners.get(name) !== folder) : [];
  for (const [name, owner] of prune ? owners : [])
    if (owner === folder && !revisions.has(name)) revisions.set(name, undefined);

  const rules = documents.filter((document) => document.kind === "DrainRule");
  const draft = withRules(draftEdits(present, edits, revisions), new Map(rules.map((rule) => [rule.name, rule])));
  if (draft.deployments.length > 0) checkCycles(draft.catalog);
  // Who applied a deployment is worth no change of its own, unless the folder is one that prunes.
  if (!folder || adopted.length === 0 || (isEmptyDraft(draft) && !prune)) return draft;
  return {
    ...draft,
    adopted,
    catalog: {
      ...draft.catalog,
      owners: { ...draft.catalog.owners, ...Object.fromEntries(adopted.map((name) => [name, folder])) },
    },
  };
}
