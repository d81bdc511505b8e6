import { Refusal } from "../../core/errors.ts";
import { folderIdentity } from "../input/folder-identity.ts";
import { type FileOptions, readDocuments } from "../input/read-documents.ts";
import { type ChangeOptions, propose } from "../propose.ts";

export async function run(
  options: ChangeOptions & FileOptions & { prune?: boolean; retry?: boolean },
): Promise<number> {
  const { force, prune, retry } = options;
  const documents = await readDocuments(options);
  const folder = await folderIdentity(options.file ?? []);
  if (prune && !folder) throw new Refusal("--prune takes exactly one -f, which must be a folder");
  return propose({ type: "apply", documents, folder, force, prune, retry }, options);
}
