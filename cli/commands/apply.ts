import { type FileOptions, readDocuments } from "../input/read-documents.ts";
import { type ChangeOptions, propose } from "../propose.ts";

export async function run(options: ChangeOptions & FileOptions): Promise<number> {
  return propose({ type: "apply", documents: await readDocuments(options), force: options.force }, options);
}
