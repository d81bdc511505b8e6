/**
 * Copies a workload's files into the volumes of `seedVolumes`, where the container can change them and write beside them.
 *
 * A file is copied when the volume lacks it, and when the deployment's version has changed. If the container has edited
 * it by then, its version is kept as `NAME.drover-old`.
 */

import { constants } from "node:fs";
import { chmod, type FileHandle, mkdir, open, rename, rm } from "node:fs/promises";
import { posix } from "node:path";
import { digestText } from "../../core/util/digest.ts";
import { limits } from "../../core/util/limits.ts";
import { own } from "../../core/util/records.ts";
import type { Stored } from "../state/stored.ts";
import { podman, tryPodman } from "./cli.ts";
import type { Ledger } from "./gc/ledger.ts";

type Files = Readonly<Record<string, Buffer>>;

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK } = constants;

const digestOf = (content: Buffer): string => digestText(content.toString("base64"));

/**
 * A container can put symbolic links into its volume at any moment, to make the agent write elsewhere on the device.
 * Each step of a path is therefore opened relative to the previous one, and no link is followed.
 */
const inside = (folder: FileHandle, name: string): string => `/proc/self/fd/${folder.fd}/${name}`;

async function openFolder(root: string, names: readonly string[]): Promise<FileHandle> {
  let folder = await open(root, O_RDONLY | O_DIRECTORY);
  for (const name of names) {
    const parent = folder;
    try {
      const isNew = await mkdir(inside(parent, name)).then(
        () => true,
        () => false,
      );
      folder = await open(inside(parent, name), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
      // The container may run as any user. Podman's own directories keep other users of the device out.
      if (isNew) await folder.chmod(0o777);
    } finally {
      await parent.close();
    }
  }
  return folder;
}

/** Returns undefined if nothing is there. The digest is empty for anything that cannot be a copy of a seed file. */
async function digestExisting(path: string): Promise<string | undefined> {
  const file = await open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK).catch((error: NodeJS.ErrnoException) => error);
  if (file instanceof Error) return file.code === "ENOENT" ? undefined : "";
  try {
    const stats = await file.stat();
    return stats.isFile() && stats.size <= limits.targetBytes ? digestOf(await file.readFile()) : "";
  } finally {
    await file.close();
  }
}

async function copyFile(
  folder: FileHandle,
  name: string,
  content: Buffer,
  lastCopied: string | undefined,
): Promise<void> {
  const [path, temporary] = [inside(folder, name), inside(folder, ".drover-new")];
  const [existing, wanted] = [await digestExisting(path), digestOf(content)];
  if (existing === wanted || (existing !== undefined && (lastCopied ?? wanted) === wanted)) return;
  await rm(temporary, { force: true });
  const file = await open(temporary, "wx");
  try {
    await file.writeFile(content);
    await file.chmod(content.subarray(0, 2).toString() === "#!" ? 0o777 : 0o666);
    await file.sync();
  } finally {
    await file.close();
  }
  if (existing !== undefined && existing !== lastCopied) await rename(path, `${path}.drover-old`);
  await rename(temporary, path);
  await folder.sync();
}

async function findMountPoint(volume: string): Promise<string> {
  // This fails if the volume exists, and the inspection reports any other failure.
  const isNew = (await tryPodman(["volume", "create", "--", volume])).exitCode === 0;
  const path = (await podman(["volume", "inspect", "--format={{.Mountpoint}}", "--", volume])).trim();
  // Podman 5 gives a volume to the container's user only if it is empty.
  if (isNew) await chmod(path, 0o777);
  return path;
}

/** Maps each named volume among `seeded` to the files that belong in it, by their paths within the volume. */
export function partitionFiles(
  files: Files,
  volumes: readonly string[],
  seeded: readonly string[],
): { mounted: Files; byVolume: Map<string, Record<string, Buffer>> } {
  const asFolder = (path: string): string => posix.normalize(`${path}/`);
  const mounts = volumes
    .map((volume) => volume.split(":"))
    .flatMap(([source = "", target]) => (target ? { source, folder: asFolder(target) } : []))
    .sort((a, b) => b.folder.length - a.folder.length);
  const mounted: Record<string, Buffer> = {};
  const byVolume = new Map<string, Record<string, Buffer>>();
  for (const [path, content] of Object.entries(files)) {
    const { source = "/", folder = "" } = mounts.find((mount) => path.startsWith(mount.folder)) ?? {};
    if (source.startsWith("/") || !seeded.map(asFolder).includes(folder)) mounted[path] = content;
    else byVolume.set(source, { ...byVolume.get(source), [path.slice(folder.length)]: content });
  }
  return { mounted, byVolume };
}

export async function seedVolume(volume: string, files: Files, ledger: Stored<Ledger>): Promise<void> {
  const root = await findMountPoint(volume);
  for (const [path, content] of Object.entries(files)) {
    const [key, names] = [`${volume}/${path}`, path.split("/")];
    const folder = await openFolder(root, names.slice(0, -1));
    await copyFile(folder, names.at(-1) ?? "", content, own(ledger.value.seeds, key)).finally(() => folder.close());
    void ledger.set({ ...ledger.value, seeds: { ...ledger.value.seeds, [key]: digestOf(content) } });
  }
  await ledger.flushed();
}
