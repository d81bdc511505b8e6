import { open } from "node:fs/promises";

/** A rename survives a power cut only once its folder has been synced. */
export async function syncFolder(path: string): Promise<void> {
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}
