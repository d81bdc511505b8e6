import * as z from "zod";
import { type Catalog, findRevision } from "../catalog/catalog.ts";
import type { PendingChange } from "../change/pending-change.ts";
import { catalogKinds } from "../documents/kinds.ts";
import { describeDocumentDiff } from "../util/field-changes.ts";
import { byteLength } from "../util/limits.ts";
import { plural } from "../util/text.ts";

export const DocumentDiff = z.object({ kind: z.string(), name: z.string(), diff: z.array(z.string()) });
export type DocumentDiff = z.infer<typeof DocumentDiff>;

/** The diffs share a reply with a page of devices, and Lambda limits its size. */
const maxDiffBytes = 500_000;

/** Returns the edited fields of each document, whether or not they touch a container. */
export function listDocumentDiffs(before: Catalog, pending: PendingChange): DocumentDiff[] {
  const edited = pending.deployments.filter((edit) => edit.before && edit.after);
  const diffs = [
    ...edited.map(({ name }) => {
      const [from, to] = [before, pending.catalog].map((catalog) => findRevision(catalog, name)?.deployment);
      return { kind: "Deployment", name, diff: describeDocumentDiff(from, to) };
    }),
    ...catalogKinds.flatMap(({ kind, collection }) =>
      (pending[collection] ?? []).map(({ name, diff = [] }) => ({ kind, name, diff })),
    ),
    ...pending.devices.map(({ name, diff = [] }) => ({ kind: "Device", name, diff })),
  ];
  let bytes = 0;
  return diffs
    .filter(({ diff }) => diff.length > 0)
    .map((document) => {
      bytes += byteLength(JSON.stringify(document));
      return bytes <= maxDiffBytes
        ? document
        : { ...document, diff: [`${plural(document.diff.length, "field")} not shown`] };
    });
}
