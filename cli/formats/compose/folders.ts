import { memoize } from "../../../core/util/records.ts";
import { type MountParts, ProjectFolders } from "../folders.ts";
import { type Project, resourceName } from "./project.ts";
import type { Service } from "./schema.ts";

export type Mount = NonNullable<Service["volumes"]>[number];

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

export const foldersOf = memoize((project: Project) => {
  const mounts = Object.values(project.file.services).flatMap(({ volumes }) => (volumes ?? []).map(splitMount));
  return new ProjectFolders(project.name, mounts, (source) => resourceName(project, "volumes", source));
});
