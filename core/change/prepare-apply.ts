import type { DeploymentRevision } from "../catalog/catalog.ts";
import type { DeviceEdit } from "../catalog/device-edit.ts";
import { type CatalogDocument, catalogKinds } from "../documents/kinds.ts";
import { digestValue } from "../util/digest.ts";
import { own } from "../util/records.ts";
import { checkCatalogCycles } from "./catalog-cycles.ts";
import type { ChangeRequest } from "./change-request.ts";
import { isNoOp, type PendingChange, prepareEdits, type Snapshot, withDocumentEdits } from "./pending-change.ts";

export function prepareApply(
  snapshot: Snapshot,
  { documents, folder, prune }: Extract<ChangeRequest, { type: "apply" }>,
): PendingChange {
  const deviceEdits: DeviceEdit[] = [];
  const revisions = new Map<string, DeploymentRevision | undefined>();
  for (const document of documents) {
    if (document.kind === "Device") deviceEdits.push({ type: "declare", name: document.name, document });
    if (document.kind === "Deployment")
      revisions.set(document.name, { revisionDigest: digestValue(document), deployment: document });
  }
  const { owners } = snapshot.catalog;
  const adopted = folder ? [...revisions.keys()].filter((name) => own(owners, name) !== folder) : [];
  for (const [name, owner] of prune ? Object.entries(owners) : [])
    if (owner === folder && !revisions.has(name)) revisions.set(name, undefined);

  let pending = prepareEdits(snapshot, deviceEdits, revisions);
  for (const { kind, collection } of catalogKinds) {
    const applied = documents.filter((document): document is CatalogDocument => document.kind === kind);
    pending = withDocumentEdits(pending, collection, new Map(applied.map((document) => [document.name, document])));
  }
  if (pending.deployments.length > 0) checkCatalogCycles(pending.catalog);
  // A new owner alone is not worth a change, unless the folder is applied with --prune and so relies on it.
  if (!folder || adopted.length === 0 || (isNoOp(pending) && !prune)) return pending;
  const newOwners = Object.fromEntries(adopted.map((name) => [name, folder]));
  return { ...pending, adopted, catalog: { ...pending.catalog, owners: { ...pending.catalog.owners, ...newOwners } } };
}
