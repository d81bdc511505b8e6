import { execFile } from "node:child_process";
import { realpath, stat } from "node:fs/promises";
import { relative } from "node:path";
import { promisify } from "node:util";
import { digestValue } from "../../core/util/digest.ts";

async function git(folder: string, ...args: string[]): Promise<string | undefined> {
  const result = await promisify(execFile)("git", ["-C", folder, ...args]).catch(() => undefined);
  return result?.stdout.trim() || undefined;
}

/** The same for every spelling of one repository: over SSH or HTTPS, with or without a login. */
function repositoryOf(remote: string): string {
  return remote
    .replace(/^\w[\w+]*:\/\//, "")
    .replace(/^[^/]*@/, "")
    .replace(/^([^/:]+):(\d+\/)?/, "$1/")
    .replace(/(\/?\.git)?\/*$/, "");
}

/** Names a folder by its repository and its place in that, so that every clone of it is the same folder. */
export async function folderIdentity(paths: readonly string[]): Promise<string | undefined> {
  const [path, ...others] = paths;
  if (!path || others.length > 0 || !(await stat(path).catch(() => undefined))?.isDirectory()) return undefined;
  const folder = await realpath(path);
  const root = await git(folder, "rev-parse", "--show-toplevel");
  if (!root) return digestValue([folder]);
  return digestValue([
    repositoryOf((await git(folder, "config", "remote.origin.url")) ?? root),
    relative(root, folder),
  ]);
}
