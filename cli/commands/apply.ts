import { ValidationError } from "../../core/util/errors.ts";
import { type ChangeOptions, submitChange } from "../change/submit.ts";
import { folderIdentity } from "../input/folder-identity.ts";
import { commitOfFiles } from "../input/git.ts";
import { type FileOptions, readDocuments } from "../input/read-documents.ts";

export async function run(
  options: ChangeOptions & FileOptions & { prune?: boolean; retry?: boolean },
): Promise<number> {
  const { force, prune, retry } = options;
  const documents = await readDocuments(options);
  const paths = options.file ?? [];
  const [folder, git] = await Promise.all([folderIdentity(paths), options.dryRun ? undefined : commitOfFiles(paths)]);
  if (prune && !folder) throw new ValidationError("--prune takes exactly one -f, which must be a folder");
  return submitChange({ type: "apply", documents, folder, force, prune, retry }, { ...options, git });
}
