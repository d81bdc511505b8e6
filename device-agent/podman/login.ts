import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";

/** `folder` is private, and is cleared when the agent starts. */
export type LoginSource = { folder: string; get(registry: string, signal: AbortSignal): Promise<string | undefined> };

/** Gives `pull` the options for a registry's login, which is in a file for that long and never in an argument. */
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
