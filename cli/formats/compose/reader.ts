import { basename, dirname, join, resolve } from "node:path";
import { apiVersion } from "../../../core/documents/document-kind.ts";
import { isRecord, own } from "../../../core/util/records.ts";
import { type Format, nameFor, type Place, placementFor, type ReadOptions } from "../format.ts";
import { readEnvFile } from "../interpolate.ts";
import { balenaPrefix } from "./balena.ts";
import { load } from "./load.ts";
import type { Project } from "./project.ts";
import { translateService, workloadName } from "./service.ts";

const folderFor = ({ source }: Place): string =>
  source.file === "<stdin>" ? process.cwd() : dirname(resolve(source.file));

function readProject([first, ...later]: readonly Place[], options: ReadOptions, insistsOnBalena: boolean): void {
  if (!first) return;
  const places = [first, ...later];
  const balena =
    insistsOnBalena || places.some(({ source }) => JSON.stringify(source.value).includes(`"${balenaPrefix}`));
  const folder = folderFor(first);
  // Balena fills in no variables.
  const variables = balena ? {} : { ...readEnvFile(join(folder, ".env"), options.env, options.disk), ...options.env };
  const loaded = load(places, {
    folder,
    variables: balena ? undefined : variables,
    disk: options.disk,
    budget: { files: 100 },
  });
  if (!loaded) return;
  const { file } = loaded;

  const name = options.name ?? nameFor(file.name ?? basename(folder).toLowerCase());
  const project: Project = { name: options.project ?? name, folder, file, variables, options, balena };
  const profiles = options.profile ?? own(variables, "COMPOSE_PROFILES")?.split(",") ?? [];
  const services = Object.entries(file.services).filter(([, service]) => {
    if (Number(service.deploy?.replicas ?? service.scale ?? 1) === 0) return false;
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
    const place = own(loaded.places, service) ?? first;
    return [workloadName(project, service), translateService(service, fields, project, enabled, place)];
  });
  const selector = placementFor(first, options);
  if (!selector || workloads.some(([, workload]) => !workload)) return;
  if (new Set(workloads.map(([workload]) => workload)).size < workloads.length)
    first.at("services").refuse("two of them differ only in their dots");
  else first.add({ apiVersion, kind: "Deployment", name, ...selector, workloads: Object.fromEntries(workloads) });
}

function composeFormat(balena: boolean): Format {
  return {
    recognizes: (value) => !balena && isRecord(value) && (isRecord(value.services) || Array.isArray(value.include)),

    /** The files of one folder are one project, and with `--name` all are. */
    read(places, options) {
      const projectOf = (place: Place): string => options.name ?? folderFor(place);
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
