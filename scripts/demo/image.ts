import { join } from "node:path";
import { execa } from "execa";
import { writeBusyboxArchive } from "../machine/busybox-image.ts";
import { ensurePrograms } from "../machine/packages.ts";

export const exampleImage = "docker.io/library/busybox:1.37";
export const locallyBuiltImage = "localhost/drover-demo:latest";

async function succeeds(...args: string[]): Promise<boolean> {
  return !(await execa("podman", args, { reject: false, timeout: 30_000 })).failed;
}

/** Pulls the examples' image, or builds one if no registry is reachable. `added` is false if podman already had it. */
export async function demoImage(folder: string): Promise<{ image: string; added: boolean }> {
  if (await succeeds("image", "exists", exampleImage)) return { image: exampleImage, added: false };
  if (await succeeds("pull", "--quiet", exampleImage)) return { image: exampleImage, added: true };
  console.log("No registry is reachable, so the image is built from this machine's busybox.");
  await ensurePrograms(["busybox"]);
  const archive = join(folder, "rootfs.tar");
  await writeBusyboxArchive(archive);
  await execa("podman", ["import", archive, locallyBuiltImage]);
  return { image: locallyBuiltImage, added: true };
}
