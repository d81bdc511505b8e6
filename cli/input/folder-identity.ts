import { realpath, stat } from "node:fs/promises";
import { relative } from "node:path";
import { digestValue } from "../../core/util/digest.ts";
import { git } from "./git.ts";

/** Normalizes a git remote, so that its SSH and HTTPS forms are equal, with or without credentials. */
function normalizeRemote(remote: string): string {
  return remote
    .replace(/^\w[\w+]*:\/\//, "")
    .replace(/^[^/]*@/, "")
    .replace(/^([^/:]+):(\d+\/)?/, "$1/")
    .replace(/(\/?\.git)?\/*$/, "");
}

/**
 * Returns the folder's ID for `--prune`. It is derived from the git remote and the path within the repository, so it is
 * the same in every clone. Returns undefined unless `paths` is a single folder.
 */
export async function folderIdentity(paths: readonly string[]): Promise<string | undefined> {
  const [path, ...others] = paths;
  if (!path || others.length > 0 || !(await stat(path).catch(() => undefined))?.isDirectory()) return undefined;
  const folder = await realpath(path);
  const root = await git(folder, "rev-parse", "--show-toplevel");
  if (!root) return digestValue([folder]);
  return digestValue([
    normalizeRemote((await git(folder, "config", "remote.origin.url")) || root),
    relative(root, folder),
  ]);
}
