import { ValidationError } from "../../core/util/errors.ts";
import { checkRenames } from "../change/renames.ts";
import { type ChangeOptions, submitChangeWith } from "../change/submit.ts";
import { Client } from "../client/client.ts";
import { folderIdentity } from "../input/folder-identity.ts";
import { commitOfFiles } from "../input/git.ts";
import { type FileOptions, readInput } from "../input/read-documents.ts";

export async function run(
  options: ChangeOptions & FileOptions & { prune?: boolean; retry?: boolean },
): Promise<number> {
  const { force, prune, retry } = options;
  const { documents, renames } = await readInput(options);
  const paths = options.file ?? [];
  const [folder, git] = await Promise.all([folderIdentity(paths), options.dryRun ? undefined : commitOfFiles(paths)]);
  if (prune && !folder) throw new ValidationError("--prune takes exactly one -f, which must be a folder");
  const client = await Client.open(options);
  await checkRenames(client, renames);
  return submitChangeWith(client, { type: "apply", documents, folder, force, prune, retry }, { ...options, git });
}
