import { isUtf8 } from "node:buffer";
import { join } from "node:path";
import { limits } from "../../core/util/limits.ts";
import type { Disk } from "../input/read-files.ts";
import type { SourceLocation } from "./format.ts";

/** The contents of files by their paths in a container. `binaryFiles` are in base64. */
export type Embedded = { files: Record<string, string>; binaryFiles: Record<string, string> };

/** Returns undefined if nothing is at the path. */
export function findKind(disk: Disk, path: string): "file" | "folder" | undefined {
  try {
    return disk.statSync(path).isDirectory() ? "folder" : "file";
  } catch (error) {
    // Any other failure is reported when the path is read.
    return (error as NodeJS.ErrnoException).code === "ENOENT" ? undefined : "file";
  }
}

/** Reads a file or a folder, to be placed at `target` in a container. Returns undefined after an error. */
export function embed(disk: Disk, path: string, target: string, location: SourceLocation): Embedded | undefined {
  const pending: [string, string][] = [[path, target.replace(/(?<!\/)\/+$/, "")]];
  const embedded: Embedded = { files: {}, binaryFiles: {} };
  let bytes = 0;
  try {
    for (const [from, to] of pending) {
      const stats = disk.statSync(from);
      if (stats.isDirectory())
        pending.push(
          ...disk
            .readdirSync(from)
            .filter((name) => name !== ".git")
            .map((name): [string, string] => [join(from, name), `${to}/${name}`]),
        );
      else bytes += stats.size;
      if (bytes > limits.embeddedBytes || pending.length > limits.embeddedFiles) {
        return location.refuse(
          `${path} is over the limit of 512 KiB or 1,000 files for embedding in a deployment; add it to the image instead`,
        );
      }
      if (!stats.isFile()) continue;
      const content = disk.readFileSync(from);
      if (isUtf8(content)) embedded.files[to] = content.toString();
      else embedded.binaryFiles[to] = content.toString("base64");
    }
    return embedded;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" && disk.describeMissing) return location.refuse(disk.describeMissing(path));
    return location.refuse(
      `${path} ${code === "ENOENT" ? "does not exist" : `cannot be read (${code})`}; it is read on this machine, and copied to the devices`,
    );
  }
}
