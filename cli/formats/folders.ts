/** A device has no project folder, so a folder of the project that a container writes to becomes a volume. */

import { posix } from "node:path";
import { type SourceLocation, toDroverName } from "./format.ts";

/** `source` is empty for an anonymous volume. `isPath` is true for a path that is relative, or under `~`. */
export type MountParts = { source: string; target: string; options: string[]; isPath: boolean };

export function joinMount(source: string, target: string, options: readonly string[]): string {
  return [source, target, options.join(",")].filter(Boolean).join(":");
}

const normalize = (path: string): string => posix.normalize(`${path}/`);

export class ProjectFolders {
  readonly #written: ReadonlySet<string>;
  /** Maps each volume to the different paths and volume names that would become it. */
  readonly #sources = new Map<string, Set<string>>();

  /** `mounts` are those of all the project's containers. `nameVolume` returns a named volume's name on the device. */
  constructor(
    private readonly prefix: string,
    mounts: readonly MountParts[],
    nameVolume: (source: string) => string,
  ) {
    const writable = mounts.filter(({ options, isPath }) => isPath && !options.includes("ro"));
    this.#written = new Set(writable.map(({ source }) => normalize(source)));
    for (const { source, isPath } of mounts) {
      if (isPath ? !this.isWritten(source) : !/^[^/]/.test(source)) continue;
      const volume = isPath ? this.#volumeName(source) : nameVolume(source);
      const known = this.#sources.get(volume) ?? new Set();
      this.#sources.set(volume, known.add(isPath ? normalize(source) : `the volume ${source}`));
    }
  }

  #volumeName(path: string): string {
    return `${this.prefix}_${toDroverName(path.replace(/^~/, "home")) || "project"}`;
  }

  /** True if any container may write to the folder. The others must then see those writes. */
  isWritten(path: string): boolean {
    return this.#written.has(normalize(path));
  }

  /** A folder's volume never depends on the other mounts, or adding one could move the data. */
  volumeFor(path: string, location: SourceLocation): string {
    const volume = this.#volumeName(path);
    const [first, second] = this.#sources.get(volume) ?? [];
    if (second) location.refuse(`${first} and ${second} would both become the volume ${volume}; rename one of them`);
    return volume;
  }

  warnIfInsideWritten(path: string, location: SourceLocation): void {
    const parts = normalize(path).split("/").slice(0, -1);
    const outer = parts
      .map((_, i) => `${parts.slice(0, i).join("/") || "."}/`)
      .find((folder) => this.#written.has(folder));
    if (outer && outer !== normalize(path))
      location.warn(`does not show what a service writes to ${outer}, which is a separate volume`);
  }
}
