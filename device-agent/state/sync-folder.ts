import { open } from "node:fs/promises";

/** A rename survives a power loss only after its directory has been synced. */
export async function syncFolder(path: string): Promise<void> {
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}
