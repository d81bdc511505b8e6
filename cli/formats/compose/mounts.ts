import { isUtf8 } from "node:buffer";
import { join, resolve } from "node:path";
import { escapeTemplate } from "../../../core/documents/workload/template.ts";
import { own } from "../../../core/util/records.ts";
import type { Disk } from "../../input/read-files.ts";
import { type SourceLocation, toDroverName, warnUnknownKeys } from "../format.ts";
import { type Project, resourceName } from "./project.ts";
import type { Service } from "./schema.ts";

export type Mounts = {
  volumes: string[];
  files: Record<string, string | { secret: string }>;
  binaryFiles: Record<string, string>;
  podmanArgs: string[];
};

const embedLimit = { bytes: 128 * 1024, entries: 100 };

/** Embeds a small file or folder in the deployment. Returns the number of files, or undefined after an error. */
function embed(disk: Disk, path: string, target: string, mounts: Mounts, location: SourceLocation): number | undefined {
  const pending: [string, string][] = [[path, target.replace(/(?<!\/)\/+$/, "")]];
  let [bytes, files] = [0, 0];
  try {
    for (const [from, to] of pending) {
      const stats = disk.statSync(from);
      if (stats.isDirectory())
        pending.push(...disk.readdirSync(from).map((name): [string, string] => [join(from, name), `${to}/${name}`]));
      else bytes += stats.size;
      if (bytes > embedLimit.bytes || pending.length > embedLimit.entries) {
        return location.refuse(
          `${path} is over the limit of 128 KiB or 100 files for embedding in a deployment; add it to the image instead`,
        );
      }
      if (!stats.isFile()) continue;
      const content = disk.readFileSync(from);
      if (isUtf8(content)) mounts.files[to] = escapeTemplate(content.toString());
      else mounts.binaryFiles[to] = content.toString("base64");
      files++;
    }
    return files;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    return location.refuse(
      `${path} ${code === "ENOENT" ? "does not exist" : `cannot be read (${code})`}; a relative path is read here and copied to the devices`,
    );
  }
}

function addVolume(
  mount: NonNullable<Service["volumes"]>[number],
  project: Project,
  mounts: Mounts,
  location: SourceLocation,
): void {
  warnUnknownKeys(mount, ["short", "type", "source", "target", "read_only"], location);
  const parts = mount.short?.split(":") ?? [mount.source ?? "", mount.target ?? "", mount.read_only ? "ro" : ""];
  const [source = "", target = "", mode = ""] = parts.length === 1 ? ["", ...parts] : parts;
  // The consistency options apply only to Docker Desktop.
  const options = mode.split(",").filter((option) => !["", "cached", "delegated", "consistent"].includes(option));
  const add = (from: string): number =>
    mounts.volumes.push([from, target, from && options.join(",")].filter(Boolean).join(":"));

  if (mount.type === "tmpfs") mounts.podmanArgs.push(`--tmpfs=${target}`);
  else if (source === "" || source.startsWith("/")) add(source);
  else if (source.startsWith("~")) location.refuse("~ cannot be expanded for a device; use an absolute path");
  else if (!source.startsWith(".") && mount.type !== "bind") add(resourceName(project, "volumes", source));
  else {
    const files = embed(project.options.disk, resolve(project.folder, source), target, mounts, location);
    const volume = `${project.name}_${toDroverName(source)}`;
    if (files === 0 && add(volume)) location.warn(`the folder is empty, so the volume ${volume} is mounted instead`);
    if (files && !options.includes("ro"))
      location.warn("is copied into the deployment, and is read-only on the device");
  }
}

/**
 * Implements `volumes_from` by mounting the same volumes and paths, so that each container can be replaced on its own.
 */
function addVolumesFrom(reference: string, project: Project, mounts: Mounts, location: SourceLocation): void {
  const [name = "", mode] = reference.split(":");
  const theirs: Mounts = { ...mounts, volumes: [], podmanArgs: [] };
  for (const mount of own(project.file.services, name)?.volumes ?? []) addVolume(mount, project, theirs, location);
  if (theirs.volumes.length === 0)
    location.warn(`has no effect: only volumes listed in the file are shared, and ${name} lists none`);
  for (const [source, target, options] of theirs.volumes.map((volume) => volume.split(":"))) {
    if (!target) location.refuse(`the anonymous volume ${source} of ${name} cannot be shared; give it a name`);
    else if (!mounts.volumes.some((volume) => volume.split(":")[1] === target))
      mounts.volumes.push([source, target, mode ?? options].filter(Boolean).join(":"));
  }
}

export function translateMounts(service: Service, project: Project, location: SourceLocation): Mounts {
  const mounts: Mounts = { volumes: [], files: {}, binaryFiles: {}, podmanArgs: [] };
  for (const [i, mount] of (service.volumes ?? []).entries())
    addVolume(mount, project, mounts, location.at("volumes", i));
  for (const [i, reference] of (service.volumes_from ?? []).entries())
    addVolumesFrom(reference, project, mounts, location.at("volumes_from", i));

  for (const kind of ["secrets", "configs"] as const) {
    for (const [i, grant] of (service[kind] ?? []).entries()) {
      const [at, { source, target = source }] = [location.at(kind, i), grant];
      warnUnknownKeys(grant, ["source", "target"], at, "the file is readable by every user of the container");
      const path = target.startsWith("/") ? target : `${kind === "secrets" ? "/run/secrets" : ""}/${target}`;
      const declared = own(project.file[kind] ?? {}, source);
      const text = declared?.content ?? own(project.variables, declared?.environment ?? "");
      if (declared === undefined) at.refuse(`${source} is not defined in the top-level ${kind}`);
      else if (kind === "secrets") {
        const secret = toDroverName(resourceName(project, kind, source));
        mounts.files[path] = { secret };
        if (!declared?.external)
          at.warn(`the secret's value is not read from this project; store it with "drover secret set ${secret}"`);
      } else if (declared?.file) embed(project.options.disk, resolve(project.folder, declared.file), path, mounts, at);
      else if (text !== undefined) mounts.files[path] = escapeTemplate(text);
      else at.refuse(`the config ${source} needs a file, content, or an environment variable that is set`);
    }
  }
  return mounts;
}
