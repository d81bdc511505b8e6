import { resolve } from "node:path";
import { escapeTemplate } from "../../../core/documents/workload/template.ts";
import { Workload } from "../../../core/documents/workload/workload.ts";
import { mapValues, own, withoutEmpty } from "../../../core/util/records.ts";
import { hasHostPath, onDockerHub } from "../docker.ts";
import { nameFor, type Place, warnOfOthers } from "../format.ts";
import { readEnvFile } from "../interpolate.ts";
import { balenaFields, balenaRestart } from "./balena.ts";
import { mountsOf } from "./mounts.ts";
import { podmanOptionsOf } from "./podman-options.ts";
import { type Project, resourceName } from "./project.ts";
import type { Service } from "./schema.ts";

const conditions = {
  service_started: "running",
  service_healthy: "healthy",
  service_completed_successfully: "succeeded",
};

export const workloadName = (project: Project, service: string): string => `${project.name}-${nameFor(service)}`;

function imageOf(name: string, { image, build }: Service, { options }: Project, place: Place): string | undefined {
  const built =
    build !== undefined && options.imagePrefix
      ? `${options.imagePrefix.replace(/\/$/, "")}/${name.toLowerCase()}`
      : undefined;
  const given = own(options.images, name) ?? built;
  if (given) return onDockerHub(given);
  if (image && build !== undefined) place.at("build").warn(`is ignored: devices pull ${image}`);
  if (image) return onDockerHub(image);
  return place
    .at("build")
    .refuse(`devices do not build, so push an image and give --image ${name}=REF or --image-prefix REPO`);
}

function envOf(service: Service, { folder, variables, options }: Project, place: Place): Record<string, string> {
  const fromFiles = (service.env_file ?? []).map((entry, i) => {
    const { path, required = true } = entry;
    warnOfOthers(entry, ["path", "required"], place.at("env_file", i), "the file is read as .env is");
    return (
      readEnvFile(resolve(folder, path), variables, options.disk) ??
      (required ? place.at("env_file").refuse(`${path} is not there`) : {})
    );
  });
  // A name without a value takes the caller's, or is left out.
  const listed = Object.entries(service.environment ?? {}).flatMap(([key, value]) => {
    const text = value ?? own(variables, key);
    return text === undefined ? [] : [[key, text]];
  });
  return mapValues(
    Object.assign({}, ...fromFiles, Object.fromEntries(listed)) as Record<string, string>,
    escapeTemplate,
  );
}

function portsOf({ ports }: Service, balena: boolean, place: Place): string[] {
  return (ports ?? []).map((port, i) => {
    warnOfOthers(
      port,
      ["short", "target", "published", "host_ip", "protocol", "name", "app_protocol", "mode"],
      place.at("ports", i),
    );
    const { short, target, published = "", host_ip: address, protocol } = port;
    if (short !== undefined) return balena && !short.includes(":") ? `${short.split("/")[0]}:${short}` : short;
    const host = address
      ? `${address.includes(":") ? `[${address}]` : address}:${published}:`
      : published && `${published}:`;
    return `${host}${target}${protocol ? `/${protocol}` : ""}`;
  });
}

function networksOf(name: string, service: Service, project: Project, place: Place): object | undefined {
  const mode = service.network_mode;
  if (mode?.includes(":"))
    return place.at("network_mode").refuse("containers cannot share one network stack; use a kube workload");
  if (mode && mode !== "default") return { [mode]: {} };
  const joined = Object.entries(service.networks ?? {});
  const linkedAs = Object.values(project.file.services).flatMap(({ links = [] }) =>
    links.flatMap((link) => (link.startsWith(`${name}:`) ? link.slice(name.length + 1) : [])),
  );
  const entries = (joined.length > 0 ? joined : [["default", null] as const]).map(([key, network]) => {
    warnOfOthers(
      network,
      ["aliases"],
      place.at("networks", key),
      "podman picks the address, and the service is reached by name",
    );
    return [
      nameFor(resourceName(project, "networks", key)),
      { aliases: [name, ...linkedAs, ...(network?.aliases ?? [])] },
    ];
  });
  return Object.fromEntries(entries);
}

function getHealthcheck({ healthcheck }: Service, place: Place): object | undefined {
  if (!healthcheck || healthcheck.disable) return undefined;
  const { test, interval, timeout, retries, start_period: startPeriod } = healthcheck;
  warnOfOthers(healthcheck, ["test", "interval", "timeout", "retries", "start_period", "disable"], place);
  if (!test) return place.warn("is ignored: it has no test, and an image's own is not run");
  const [form, ...words] = typeof test === "string" ? ["CMD-SHELL", test] : test;
  if (form === "NONE") return undefined;
  if (form !== "CMD" && form !== "CMD-SHELL") return place.at("test").refuse("must start with CMD, CMD-SHELL or NONE");
  return withoutEmpty({ command: form === "CMD" ? words : words.join(" "), interval, timeout, retries, startPeriod });
}

function dependenciesOf(service: Service, project: Project, enabled: readonly string[], place: Place): object {
  const implied = [...(service.links ?? []), ...(service.volumes_from ?? [])].map((link) => [link.split(":")[0], null]);
  const all: NonNullable<Service["depends_on"]> = { ...Object.fromEntries(implied), ...service.depends_on };
  const entries = Object.entries(all).flatMap(([name, dependency]) => {
    const { condition = "service_started", required = true } = dependency ?? {};
    warnOfOthers(dependency, ["condition", "required"], place.at(name), "a dependency never restarts its dependents");
    if (enabled.includes(name)) return [[workloadName(project, name), conditions[condition]]];
    if (required) place.at(name).refuse("is no service of the file, or its profile is not on");
    return [];
  });
  return Object.fromEntries(entries);
}

/** In Compose an empty one clears the image's, which to Drover is one empty word. */
function commandOf(command: Service["command"], isEntrypoint: boolean): string | string[] | undefined {
  if (command?.length === 0) return isEntrypoint ? [""] : undefined;
  return typeof command === "string" ? escapeTemplate(command) : command?.map(escapeTemplate);
}

function restartOf({ restart = "no", deploy }: Service): string {
  if (!deploy?.restart_policy) return restart.replace(/^false$/, "no");
  const { condition = "any", max_attempts: limit } = deploy.restart_policy;
  return { none: "no", any: "always", "on-failure": limit ? `on-failure:${limit}` : "on-failure" }[condition];
}

function warnOfDeploy({ deploy, scale }: Service, place: Place): void {
  const at = place.at("deploy");
  if (Number(deploy?.replicas ?? scale ?? 1) !== 1)
    (deploy?.replicas ? at.at("replicas") : place.at("scale")).warn("is ignored: each device runs one container");
  warnOfOthers(deploy, ["replicas", "resources", "restart_policy"], at);
  warnOfOthers(
    deploy?.restart_policy,
    ["condition", "max_attempts"],
    at.at("restart_policy"),
    "restarts back off as Docker's do",
  );
  warnOfOthers(deploy?.resources, ["limits"], at.at("resources"));
  warnOfOthers(deploy?.resources?.limits, ["memory", "cpus"], at.at("resources", "limits"));
}

export function translateService(
  name: string,
  service: Service,
  project: Project,
  enabled: readonly string[],
  place: Place,
): Workload | undefined {
  const { balena } = project;
  const labels = mapValues(service.labels ?? {}, (value) => value ?? "");
  const features = balena ? balenaFields(labels, place.at("labels")) : { volumes: [] };
  const mounts = mountsOf(service, project, place);
  const limits = service.deploy?.resources?.limits;
  warnOfDeploy(service, place);
  const dependsOn = dependenciesOf(service, project, enabled, place.at("depends_on"));
  const volumes = [...mounts.volumes, ...features.volumes];
  const image = imageOf(name, service, project, place);
  const fields = {
    image,
    command: commandOf(service.command, false),
    entrypoint: commandOf(service.entrypoint, true),
    user: service.user,
    workdir: service.working_dir,
    env: envOf(service, project, place),
    ...mounts,
    ...features,
    volumes,
    createHostPaths: hasHostPath(volumes),
    ports: portsOf(service, balena, place),
    networks: networksOf(name, service, project, place),
    limits: withoutEmpty({ memory: limits?.memory ?? service.mem_limit, cpus: limits?.cpus ?? service.cpus }),
    healthcheck: getHealthcheck(service, place.at("healthcheck")),
    restart: balena ? balenaRestart(service.restart, place.at("restart")) : restartOf(service),
    dependsOn,
    startedIsEnough: Object.values(dependsOn).includes("running") || undefined,
    stopTimeout: service.stop_grace_period,
    labels,
    podmanArgs: [...mounts.podmanArgs, ...podmanOptionsOf(service, place)],
  };
  return image ? place.made(Workload, withoutEmpty(fields)) : undefined;
}
