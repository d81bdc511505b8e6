import { isUtf8 } from "node:buffer";
import { join, resolve } from "node:path";
import { escapeTemplate } from "../../../core/documents/workload/template.ts";
import { own } from "../../../core/util/records.ts";
import type { Disk } from "../../input/read-files.ts";
import { nameFor, type Place, warnOfOthers } from "../format.ts";
import { type Project, resourceName } from "./project.ts";
import type { Service } from "./schema.ts";

export type Mounts = {
  volumes: string[];
  files: Record<string, string | { secret: string }>;
  binaryFiles: Record<string, string>;
  podmanArgs: string[];
};

const most = { bytes: 128 * 1024, entries: 100 };

/** Puts a small file or folder into the document. Gives how many files that was, or nothing if it refused. */
function embed(disk: Disk, path: string, target: string, mounts: Mounts, place: Place): number | undefined {
  const pending: [string, string][] = [[path, target.replace(/\/+$/, "")]];
  let [bytes, files] = [0, 0];
  try {
    for (const [from, to] of pending) {
      const stats = disk.statSync(from);
      if (stats.isDirectory())
        pending.push(...disk.readdirSync(from).map((name): [string, string] => [join(from, name), `${to}/${name}`]));
      else bytes += stats.size;
      if (bytes > most.bytes || pending.length > most.entries) {
        return place.refuse(
          `${path} is over 128 KiB or 100 files, too much to travel with the deployment; put it into the image`,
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
    return place.refuse(
      `${path} ${code === "ENOENT" ? "is not there" : `cannot be read (${code})`}, and has to travel to the devices`,
    );
  }
}

function addVolume(
  mount: NonNullable<Service["volumes"]>[number],
  project: Project,
  mounts: Mounts,
  place: Place,
): void {
  warnOfOthers(mount, ["short", "type", "source", "target", "read_only"], place);
  const parts = mount.short?.split(":") ?? [mount.source ?? "", mount.target ?? "", mount.read_only ? "ro" : ""];
  const [source = "", target = "", mode = ""] = parts.length === 1 ? ["", ...parts] : parts;
  // The others are for Docker Desktop.
  const options = mode.split(",").filter((option) => !["", "cached", "delegated", "consistent"].includes(option));
  const add = (from: string): number =>
    mounts.volumes.push([from, target, from && options.join(",")].filter(Boolean).join(":"));

  if (mount.type === "tmpfs") mounts.podmanArgs.push(`--tmpfs=${target}`);
  else if (source === "" || source.startsWith("/")) add(source);
  else if (source.startsWith("~")) place.refuse("a home folder means nothing on a gateway; write the absolute path");
  else if (!source.startsWith(".") && mount.type !== "bind") add(resourceName(project, "volumes", source));
  else {
    const files = embed(project.options.disk, resolve(project.folder, source), target, mounts, place);
    const volume = `${project.name}_${nameFor(source)}`;
    if (files === 0 && add(volume)) place.warn(`the folder is empty, so the volume ${volume} stands for it`);
    if (files && !options.includes("ro")) place.warn("travels with the deployment, and is read-only on the device");
  }
}

/** The same named volumes and paths, so that neither container holds on to the other. */
function borrowVolumes(lender: string, project: Project, mounts: Mounts, place: Place): void {
  const [name = "", mode] = lender.split(":");
  const theirs: Mounts = { ...mounts, volumes: [], podmanArgs: [] };
  for (const mount of own(project.file.services, name)?.volumes ?? []) addVolume(mount, project, theirs, place);
  if (theirs.volumes.length === 0) place.warn(`shares only the volumes that the file gives ${name}, and it gives none`);
  for (const [source, target, options] of theirs.volumes.map((volume) => volume.split(":"))) {
    if (!target) place.refuse(`the volume ${source} of ${name} has no name to share it by; give it one`);
    else if (!mounts.volumes.some((volume) => volume.split(":")[1] === target))
      mounts.volumes.push([source, target, mode ?? options].filter(Boolean).join(":"));
  }
}

export function mountsOf(service: Service, project: Project, place: Place): Mounts {
  const mounts: Mounts = { volumes: [], files: {}, binaryFiles: {}, podmanArgs: [] };
  for (const [i, mount] of (service.volumes ?? []).entries()) addVolume(mount, project, mounts, place.at("volumes", i));
  for (const [i, lender] of (service.volumes_from ?? []).entries())
    borrowVolumes(lender, project, mounts, place.at("volumes_from", i));

  for (const kind of ["secrets", "configs"] as const) {
    for (const [i, grant] of (service[kind] ?? []).entries()) {
      const [at, { source, target = source }] = [place.at(kind, i), grant];
      warnOfOthers(grant, ["source", "target"], at, "the file is readable by every user of the container");
      const path = target.startsWith("/") ? target : `${kind === "secrets" ? "/run/secrets" : ""}/${target}`;
      const declared = own(project.file[kind] ?? {}, source);
      const text = declared?.content ?? own(project.variables, declared?.environment ?? "");
      if (declared === undefined) at.refuse(`${source} is not among the file's ${kind}`);
      else if (kind === "secrets") {
        const secret = nameFor(resourceName(project, kind, source));
        mounts.files[path] = { secret };
        if (!declared?.external)
          at.warn(`its value is not read from here; store it with "drover secret set ${secret}"`);
      } else if (declared?.file) embed(project.options.disk, resolve(project.folder, declared.file), path, mounts, at);
      else if (text !== undefined) mounts.files[path] = escapeTemplate(text);
      else at.refuse(`the config ${source} has no file, content or variable to take its text from`);
    }
  }
  return mounts;
}
