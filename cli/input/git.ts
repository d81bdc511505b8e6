import { execFile } from "node:child_process";
import { realpath, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { GitCommit } from "../../core/catalog/change-note.ts";

/** Returns the output, or undefined if git fails or is not installed. */
export async function git(folder: string, ...args: string[]): Promise<string | undefined> {
  const options = ["--no-optional-locks", "--literal-pathspecs", "-C", folder];
  const result = await promisify(execFile)("git", [...options, ...args]).catch(() => undefined);
  return result?.stdout.trim();
}

async function commitOfPath(given: string): Promise<GitCommit | undefined> {
  const path = given === "-" ? undefined : await realpath(given).catch(() => undefined);
  if (!path) return undefined;
  const isFolder = (await stat(path)).isDirectory();
  const folder = isFolder ? path : dirname(path);
  // A file that git ignores, such as a generated one, is applied all the same and is not in the commit.
  const [commit, status] = await Promise.all([
    git(folder, "rev-parse", "HEAD"),
    git(folder, "status", "--porcelain", "--untracked-files=normal", "--ignored", "--", path),
  ]);
  return GitCommit.safeParse({ commit, dirty: status !== "" }).data;
}

/** Returns the commit that is checked out where the files are, or undefined unless they all have the same one. */
export async function commitOfFiles(paths: readonly string[]): Promise<GitCommit | undefined> {
  const found: GitCommit[] = [];
  for (const path of paths) {
    const one = await commitOfPath(path);
    if (!one || one.commit !== (found[0] ?? one).commit) return undefined;
    found.push(one);
  }
  return found.find(({ dirty }) => dirty) ?? found[0];
}
