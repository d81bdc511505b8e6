/** A device has no project folder, so a folder of the project that a service writes to becomes a volume. */

import { posix } from "node:path";
import { memoize } from "../../../core/util/records.ts";
import { type SourceLocation, toDroverName } from "../format.ts";
import { type Project, resourceName } from "./project.ts";
import type { Service } from "./schema.ts";

export type Mount = NonNullable<Service["volumes"]>[number];

/** `source` is empty for an anonymous volume. `isPath` is true for a path that is relative, or under `~`. */
export type MountParts = { source: string; target: string; options: string[]; isPath: boolean };

export function splitMount(mount: Mount): MountParts {
  const long = [
    mount.read_only && "ro",
    mount.bind?.selinux,
    mount.bind?.propagation,
    mount.volume?.nocopy && "nocopy",
  ];
  const parts = mount.short?.split(":") ?? [mount.source ?? "", mount.target ?? "", long.filter(Boolean).join(",")];
  const [source = "", target = "", mode = ""] = parts.length === 1 ? ["", ...parts] : parts;
  // The consistency options apply only to Docker Desktop.
  const options = mode.split(",").filter((option) => !["", "cached", "delegated", "consistent"].includes(option));
  return { source, target, options, isPath: /^[.~]/.test(source) || (mount.type === "bind" && /^[^/]/.test(source)) };
}

const normalize = (path: string): string => posix.normalize(`${path}/`);

const listMounts = memoize(({ file }: Project) =>
  Object.values(file.services).flatMap(({ volumes }) => (volumes ?? []).map(splitMount)),
);

const writtenFolders = memoize(
  (project: Project) =>
    new Set(
      listMounts(project).flatMap(({ source, options, isPath }) =>
        isPath && !options.includes("ro") ? normalize(source) : [],
      ),
    ),
);

/** True if any service may write to the folder. The others must then see those writes. */
export function isWritten(path: string, project: Project): boolean {
  return writtenFolders(project).has(normalize(path));
}

function volumeName(path: string, { name }: Project): string {
  return `${name}_${toDroverName(path.replace(/^~/, "home")) || "project"}`;
}

/** Maps each volume to the different paths and volume names that would become it. */
const sourcesByVolume = memoize((project: Project) => {
  const sources = new Map<string, Set<string>>();
  for (const { source, isPath } of listMounts(project)) {
    if (isPath ? !isWritten(source, project) : !/^[^/]/.test(source)) continue;
    const volume = isPath ? volumeName(source, project) : resourceName(project, "volumes", source);
    sources.set(volume, (sources.get(volume) ?? new Set()).add(isPath ? normalize(source) : `the volume ${source}`));
  }
  return sources;
});

/** Returns the volume for a folder. Its name never depends on the other mounts, or adding one could move the data. */
export function volumeForFolder(path: string, project: Project, location: SourceLocation): string {
  const volume = volumeName(path, project);
  const [first, second] = sourcesByVolume(project).get(volume) ?? [];
  if (second) location.refuse(`${first} and ${second} would both become the volume ${volume}; rename one of them`);
  return volume;
}

export function warnIfInsideWritten(path: string, project: Project, location: SourceLocation): void {
  const parts = normalize(path).split("/").slice(0, -1);
  const outer = parts
    .map((_, i) => `${parts.slice(0, i).join("/") || "."}/`)
    .find((folder) => writtenFolders(project).has(folder));
  if (outer && outer !== normalize(path))
    location.warn(`does not show what a service writes to ${outer}, which is a separate volume`);
}
