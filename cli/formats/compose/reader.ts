import { basename, dirname, join, resolve } from "node:path";
import { apiVersion } from "../../../core/model/documents.ts";
import { isRecord, mapValues, own } from "../../../core/records.ts";
import { type Format, nameFor, type Place, placementFor, type ReadOptions } from "../format.ts";
import { balenaPrefix } from "./balena.ts";
import { interpolated, readEnvFile } from "./interpolate.ts";
import { type Project, warnOfOthers } from "./project.ts";
import { ComposeFile } from "./schema.ts";
import { translateService, workloadName } from "./service.ts";

const folderOf = ({ source }: Place): string =>
  source.file === "<stdin>" ? process.cwd() : dirname(resolve(source.file));

/** What makes two entries of a list the same one, of which the later file's stays. */
function identityOf(item: unknown, field: string): string {
  if (!isRecord(item) || !["volumes", "secrets", "configs"].includes(field)) return JSON.stringify(item);
  return String(item.target ?? item.source ?? String(item.short).split(":")[1] ?? item.short);
}

/** Compose's rules: maps merge, lists add up, and a command is replaced. */
function merge(earlier: unknown, later: unknown, field = ""): unknown {
  if (isRecord(earlier) && isRecord(later))
    return { ...earlier, ...mapValues(later, (value, key) => merge(own(earlier, key), value, key)) };
  if (!Array.isArray(earlier) || !Array.isArray(later) || ["command", "entrypoint", "test"].includes(field))
    return later;
  return [...new Map([...earlier, ...later].map((item) => [identityOf(item, field), item])).values()];
}

function warnOfTop(file: ComposeFile, place: Place): void {
  if ("include" in file) place.at("include").refuse("is not supported; give each file with -f");
  warnOfOthers(file, [...Object.keys(ComposeFile.shape), "include"], place);
  for (const kind of ["volumes", "networks"] as const) {
    for (const [name, declared] of Object.entries(file[kind] ?? {})) {
      const known = [
        "name",
        "external",
        "labels",
        ...(["local", "bridge"].includes(String(declared?.driver)) ? ["driver"] : []),
      ];
      warnOfOthers(
        declared,
        known,
        place.at(kind, name),
        "it is made with podman's defaults, unless the device has it already",
      );
    }
  }
}

function readProject([first, ...later]: readonly Place[], options: ReadOptions, insistsOnBalena: boolean): void {
  if (!first) return;
  const places = [first, ...later];
  const balena =
    insistsOnBalena || places.some(({ source }) => JSON.stringify(source.value).includes(`"${balenaPrefix}`));
  const folder = folderOf(first);
  // Balena fills in no variables.
  const variables = balena ? {} : { ...readEnvFile(join(folder, ".env"), options.env), ...options.env };
  const files = places.map((place) =>
    place.parse(ComposeFile, balena ? place.source.value : interpolated(place.source.value, variables, place)),
  );
  if (files.includes(undefined)) return;
  for (const [i, place] of places.entries()) warnOfTop(files[i] as ComposeFile, place);
  const file = files.reduce((earlier, next) => merge(earlier, next) as ComposeFile) as ComposeFile;

  const name = options.name ?? nameFor(file.name ?? basename(folder).toLowerCase());
  const project: Project = { name: options.project ?? name, folder, file, variables, options, balena };
  const profiles = options.profile ?? own(variables, "COMPOSE_PROFILES")?.split(",") ?? [];
  const services = Object.entries(file.services).filter(([, service]) => {
    return (
      !service.profiles?.length ||
      profiles.includes("*") ||
      service.profiles.some((profile) => profiles.includes(profile))
    );
  });
  for (const service of Object.keys(options.images))
    if (!own(file.services, service)) first.at("services").refuse(`--image names ${service}, which is no service`);

  const enabled = services.map(([service]) => service);
  const workloads = services.map(([service, fields]) => {
    const place = places.find((_, i) => own(files[i]?.services, service)) ?? first;
    return [
      workloadName(project, service),
      translateService(service, fields, project, enabled, place.at("services", service)),
    ];
  });
  const selector = placementFor(first, options);
  if (!selector || workloads.some(([, workload]) => !workload)) return;
  if (new Set(workloads.map(([workload]) => workload)).size < workloads.length)
    first.at("services").refuse("two of them differ only in their dots");
  else first.add({ apiVersion, kind: "Deployment", name, ...selector, workloads: Object.fromEntries(workloads) });
}

function composeFormat(balena: boolean): Format {
  return {
    recognises: (value) => !balena && isRecord(value) && isRecord(value.services),

    /** The files of one folder are one project, and with `--name` all are. */
    read(places, options) {
      const projectOf = (place: Place): string => options.name ?? folderOf(place);
      for (const project of new Set(places.map(projectOf))) {
        const isOverride = ({ source }: Place): number => Number(/\.override\.ya?ml$/.test(source.file));
        const own = places
          .filter((place) => projectOf(place) === project)
          .sort((a, b) => isOverride(a) - isOverride(b));
        readProject(own, options, balena);
      }
    },
  };
}

export const compose = composeFormat(false);
export const balena = composeFormat(true);
