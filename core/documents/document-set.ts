import { byteLength, limits } from "../util/limits.ts";
import type { Document } from "./kinds.ts";

/** Checks documents that are each valid against the rules for a whole set. `index` is the document's position. */
export function documentSetProblems(documents: readonly Document[]): { index: number; message: string }[] {
  const seen = new Set<string>();
  let deployments = 0;
  return documents.flatMap((document, index) => {
    if (document.kind === "Deployment" && ++deployments === limits.deployments + 1)
      return [{ index, message: "is past the limit of 2,000 deployments" }];
    const title = `${document.kind} ${document.name}`;
    if (seen.has(title)) return [{ index, message: `${title} is given twice` }];
    seen.add(title);
    const tooLarge = byteLength(JSON.stringify(document)) > limits.documentBytes;
    return tooLarge ? [{ index, message: `${title} is over the limit of 768 KiB per document` }] : [];
  });
}
