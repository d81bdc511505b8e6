import { resolve } from "node:path";
import { escapeTemplate } from "../../../core/documents/workload/template.ts";
import { Workload } from "../../../core/documents/workload/workload.ts";
import { mapValues, own, withoutEmpty } from "../../../core/util/records.ts";
import { hasHostPath, qualifyImage } from "../docker.ts";
import { type SourceLocation, toDroverName, warnUnknownKeys } from "../format.ts";
import { readEnvFile } from "../interpolate.ts";
import { balenaFields, balenaRestart } from "./balena.ts";
import { translateMounts } from "./mounts.ts";
import { toPodmanOptions } from "./podman-options.ts";
import { type Project, resourceName } from "./project.ts";
import type { Service } from "./schema.ts";

const conditions = {
  service_started: "running",
  service_healthy: "healthy",
  service_completed_successfully: "succeeded",
};

export const workloadName = (project: Project, service: string): string => `${project.name}-${toDroverName(service)}`;

function resolveImage(
  name: string,
  { image, build }: Service,
  { options }: Project,
  location: SourceLocation,
): string | undefined {
  const built =
    build !== undefined && options.imagePrefix
      ? `${options.imagePrefix.replace(/\/$/, "")}/${name.toLowerCase()}`
      : undefined;
  const given = own(options.images, name) ?? built;
  if (given) return qualifyImage(given);
  if (image && build !== undefined) location.at("build").warn(`is ignored: devices pull ${image}`);
  if (image) return qualifyImage(image);
  return location
    .at("build")
    .refuse(`Drover does not build images; push one, and pass --image ${name}=REF or --image-prefix REPO`);
}

function resolveEnv(
  service: Service,
  { folder, variables, options }: Project,
  location: SourceLocation,
): Record<string, string> {
  const fromFiles = (service.env_file ?? []).map((entry, i) => {
    const { path, required = true } = entry;
    warnUnknownKeys(
      entry,
      ["path", "required"],
      location.at("env_file", i),
      "the file is always parsed in the .env format",
    );
    return (
      readEnvFile(resolve(folder, path), variables, options.disk) ??
      (required ? location.at("env_file").refuse(`${path} does not exist`) : {})
    );
  });
  // A variable without a value inherits it from the shell or `.env`, and is omitted if neither sets it.
  const listed = Object.entries(service.environment ?? {}).flatMap(([key, value]) => {
    const text = value ?? own(variables, key);
    return text === undefined ? [] : [[key, text]];
  });
  return mapValues(
    Object.assign({}, ...fromFiles, Object.fromEntries(listed)) as Record<string, string>,
    escapeTemplate,
  );
}

function translatePorts({ ports }: Service, balena: boolean, location: SourceLocation): string[] {
  return (ports ?? []).map((port, i) => {
    warnUnknownKeys(
      port,
      ["short", "target", "published", "host_ip", "protocol", "name", "app_protocol", "mode"],
      location.at("ports", i),
    );
    const { short, target, published = "", host_ip: address, protocol } = port;
    if (short !== undefined) return balena && !short.includes(":") ? `${short.split("/")[0]}:${short}` : short;
    const host = address
      ? `${address.includes(":") ? `[${address}]` : address}:${published}:`
      : published && `${published}:`;
    return `${host}${target}${protocol ? `/${protocol}` : ""}`;
  });
}

function translateNetworks(
  name: string,
  service: Service,
  project: Project,
  location: SourceLocation,
): object | undefined {
  const mode = service.network_mode;
  if (mode?.includes(":"))
    return location
      .at("network_mode")
      .refuse("sharing another container's network stack is not supported; use a kube workload");
  if (mode && mode !== "default") return { [mode]: {} };
  const joined = Object.entries(service.networks ?? {});
  const linkedAs = Object.values(project.file.services).flatMap(({ links = [] }) =>
    links.flatMap((link) => (link.startsWith(`${name}:`) ? link.slice(name.length + 1) : [])),
  );
  const entries = (joined.length > 0 ? joined : [["default", null] as const]).map(([key, network]) => {
    warnUnknownKeys(
      network,
      ["aliases"],
      location.at("networks", key),
      "podman picks the address, and the service is reached by name",
    );
    return [
      toDroverName(resourceName(project, "networks", key)),
      { aliases: [name, ...linkedAs, ...(network?.aliases ?? [])] },
    ];
  });
  return Object.fromEntries(entries);
}

function translateHealthcheck({ healthcheck }: Service, location: SourceLocation): object | undefined {
  if (!healthcheck || healthcheck.disable) return undefined;
  const { test, interval, timeout, retries, start_period: startPeriod } = healthcheck;
  warnUnknownKeys(healthcheck, ["test", "interval", "timeout", "retries", "start_period", "disable"], location);
  if (!test) return location.warn("is ignored: it has no test, and Drover does not run an image's HEALTHCHECK");
  const [form, ...words] = typeof test === "string" ? ["CMD-SHELL", test] : test;
  if (form === "NONE") return undefined;
  if (form !== "CMD" && form !== "CMD-SHELL")
    return location.at("test").refuse("must start with CMD, CMD-SHELL or NONE");
  return withoutEmpty({ command: form === "CMD" ? words : words.join(" "), interval, timeout, retries, startPeriod });
}

function translateDependencies(
  service: Service,
  project: Project,
  enabled: readonly string[],
  location: SourceLocation,
): object {
  const implied = [...(service.links ?? []), ...(service.volumes_from ?? [])].map((link) => [link.split(":")[0], null]);
  const all: NonNullable<Service["depends_on"]> = { ...Object.fromEntries(implied), ...service.depends_on };
  const entries = Object.entries(all).flatMap(([name, dependency]) => {
    const { condition = "service_started", required = true } = dependency ?? {};
    warnUnknownKeys(
      dependency,
      ["condition", "required"],
      location.at(name),
      "a dependency never restarts its dependents",
    );
    if (enabled.includes(name)) return [[workloadName(project, name), conditions[condition]]];
    if (required) location.at(name).refuse("is not a service in this file, or its profile is not enabled");
    return [];
  });
  return Object.fromEntries(entries);
}

/** In Compose, an empty entrypoint clears the image's entrypoint. Drover writes that as `[""]`. */
function translateCommand(command: Service["command"], isEntrypoint: boolean): string | string[] | undefined {
  if (command?.length === 0) return isEntrypoint ? [""] : undefined;
  return typeof command === "string" ? escapeTemplate(command) : command?.map(escapeTemplate);
}

function translateRestart({ restart = "no", deploy }: Service): string {
  if (!deploy?.restart_policy) return restart.replace(/^false$/, "no");
  const { condition = "any", max_attempts: limit } = deploy.restart_policy;
  return { none: "no", any: "always", "on-failure": limit ? `on-failure:${limit}` : "on-failure" }[condition];
}

function warnDeployFields({ deploy, scale }: Service, location: SourceLocation): void {
  const at = location.at("deploy");
  if (Number(deploy?.replicas ?? scale ?? 1) !== 1)
    (deploy?.replicas ? at.at("replicas") : location.at("scale")).warn("is ignored: each device runs one container");
  warnUnknownKeys(deploy, ["replicas", "resources", "restart_policy"], at);
  warnUnknownKeys(
    deploy?.restart_policy,
    ["condition", "max_attempts"],
    at.at("restart_policy"),
    "restarts use the same backoff as Docker",
  );
  warnUnknownKeys(deploy?.resources, ["limits"], at.at("resources"));
  warnUnknownKeys(deploy?.resources?.limits, ["memory", "cpus"], at.at("resources", "limits"));
}

export function translateService(
  name: string,
  service: Service,
  project: Project,
  enabled: readonly string[],
  location: SourceLocation,
): Workload | undefined {
  const { balena } = project;
  const labels = mapValues(service.labels ?? {}, (value) => value ?? "");
  const features = balena ? balenaFields(labels, location.at("labels")) : { volumes: [] };
  const mounts = translateMounts(service, project, location);
  const limits = service.deploy?.resources?.limits;
  warnDeployFields(service, location);
  const dependsOn = translateDependencies(service, project, enabled, location.at("depends_on"));
  const volumes = [...mounts.volumes, ...features.volumes];
  const image = resolveImage(name, service, project, location);
  const fields = {
    image,
    command: translateCommand(service.command, false),
    entrypoint: translateCommand(service.entrypoint, true),
    user: service.user,
    workdir: service.working_dir,
    env: resolveEnv(service, project, location),
    ...mounts,
    ...features,
    volumes,
    createHostPaths: hasHostPath(volumes),
    ports: translatePorts(service, balena, location),
    networks: translateNetworks(name, service, project, location),
    limits: withoutEmpty({ memory: limits?.memory ?? service.mem_limit, cpus: limits?.cpus ?? service.cpus }),
    healthcheck: translateHealthcheck(service, location.at("healthcheck")),
    restart: balena ? balenaRestart(service.restart, location.at("restart")) : translateRestart(service),
    dependsOn,
    startedIsEnough: Object.values(dependsOn).includes("running") || undefined,
    stopTimeout: service.stop_grace_period,
    labels,
    podmanArgs: [...mounts.podmanArgs, ...toPodmanOptions(service, location)],
  };
  return image ? location.parseGenerated(Workload, withoutEmpty(fields)) : undefined;
}
