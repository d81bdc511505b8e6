import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";

/** `folder` is readable only by the agent, and is emptied when the agent starts. */
export type LoginSource = { folder: string; get(registry: string, signal: AbortSignal): Promise<string | undefined> };

/**
 * Calls `pull` with the options for a registry login. The credentials are in a file that exists only during the pull,
 * and never in an argument that other processes could read.
 */
export async function withLogin(
  registry: string | undefined,
  source: LoginSource,
  signal: AbortSignal,
  pull: (options: string[]) => Promise<void>,
): Promise<void> {
  const auth = registry && (await source.get(registry, signal));
  if (!registry || !auth) return pull([]);
  await mkdir(source.folder, { recursive: true, mode: 0o700 });
  const folder = await mkdtemp(join(source.folder, "pull-"));
  try {
    await writeFile(join(folder, "auth.json"), JSON.stringify({ auths: { [registry]: { auth } } }), { mode: 0o600 });
    await pull([`--authfile=${join(folder, "auth.json")}`]);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
