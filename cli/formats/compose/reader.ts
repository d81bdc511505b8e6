import { basename, dirname, join, resolve } from "node:path";
import { apiVersion } from "../../../core/documents/document-kind.ts";
import { isRecord, own } from "../../../core/util/records.ts";
import { type Format, type ReadOptions, requireSelector, type SourceLocation, toDroverName } from "../format.ts";
import { readEnvFile } from "../interpolate.ts";
import { findBalenaLabels } from "./balena.ts";
import { load } from "./load.ts";
import type { Project } from "./project.ts";
import { translateService, workloadName } from "./service.ts";

const getFolder = ({ source }: SourceLocation): string =>
  source.file === "<stdin>" ? process.cwd() : dirname(resolve(source.file));

function readProject([first, ...later]: readonly SourceLocation[], options: ReadOptions, forceBalena: boolean): void {
  if (!first) return;
  const locations = [first, ...later];
  const balenaLabels = forceBalena ? undefined : findBalenaLabels(locations);
  balenaLabels?.note(
    "an io.balena.* label makes this a balena project, so variables are not substituted and restart defaults to always",
  );
  const balena = forceBalena || balenaLabels !== undefined;
  const folder = getFolder(first);
  // Balena does not substitute variables.
  const variables = balena ? {} : { ...readEnvFile(join(folder, ".env"), options.env, options.disk), ...options.env };
  const loaded = load(locations, {
    folder,
    variables: balena ? undefined : variables,
    disk: options.disk,
    budget: { files: 100 },
  });
  if (!loaded) return;
  const { file } = loaded;

  const name = options.name ?? toDroverName(file.name ?? basename(folder).toLowerCase());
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
    if (!own(file.services, service))
      first.at("services").refuse(`--image names ${service}, which is not a service in this file`);

  const enabled = services.map(([service]) => service);
  const workloads = services.map(([service, fields]) => {
    const location = own(loaded.locations, service) ?? first;
    return [workloadName(project, service), translateService(service, fields, project, enabled, location)];
  });
  const selector = requireSelector(first, options);
  if (!selector || workloads.some(([, workload]) => !workload)) return;
  if (new Set(workloads.map(([workload]) => workload)).size < workloads.length)
    first
      .at("services")
      .refuse("two services would get the same workload name, because dots become dashes; rename one");
  else first.add({ apiVersion, kind: "Deployment", name, ...selector, workloads: Object.fromEntries(workloads) });
}

function composeFormat(balena: boolean): Format {
  return {
    recognizes: (value) => !balena && isRecord(value) && (isRecord(value.services) || Array.isArray(value.include)),

    /** The files in one folder form one project. With `--name`, all files do. */
    read(locations, options) {
      const projectKey = (location: SourceLocation): string => options.name ?? getFolder(location);
      for (const project of new Set(locations.map(projectKey))) {
        const isOverride = ({ source }: SourceLocation): number => Number(/\.override\.ya?ml$/.test(source.file));
        const own = locations
          .filter((location) => projectKey(location) === project)
          .sort((a, b) => isOverride(a) - isOverride(b));
        readProject(own, options, balena);
      }
    },
  };
}

export const compose = composeFormat(false);
export const balena = composeFormat(true);
