import { escapeTemplate } from "../../../core/documents/workload/template.ts";
import { Workload } from "../../../core/documents/workload/workload.ts";
import { mapValues, own, withoutEmpty } from "../../../core/util/records.ts";
import { hasHostPath, qualifyImage } from "../docker.ts";
import { type SourceLocation, warnUnsupportedKeys } from "../format.ts";
import { balenaFields, balenaRestart } from "./balena.ts";
import { translateEnvironment } from "./environment.ts";
import { translateMounts } from "./mounts.ts";
import { findNetworkOwner, translateNetworks } from "./networks.ts";
import { toPodmanOptions } from "./podman-options.ts";
import { translatePorts } from "./ports.ts";
import { type Project, workloadName } from "./project.ts";
import type { Service } from "./schema.ts";

const conditions = {
  service_started: "running",
  service_healthy: "healthy",
  service_completed_successfully: "succeeded",
};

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

/** True if another service waits for this one to be healthy. */
function isAwaited(name: string, { file }: Project): boolean {
  return Object.values(file.services).some(({ depends_on }) => own(depends_on, name)?.condition === "service_healthy");
}

/** Docker reads a duration or a count of 0 as its default. */
const unlessZero = <T>(value: T): T | undefined => (/^0+[a-z]*$/.test(String(value)) ? undefined : value);

function translateHealthcheck(
  name: string,
  { healthcheck }: Service,
  project: Project,
  location: SourceLocation,
): object | undefined {
  if (healthcheck?.disable || !(healthcheck || isAwaited(name, project))) return undefined;
  const { test, interval, timeout, retries, start_period: startPeriod } = healthcheck ?? {};
  // A container that is starting is checked every few seconds anyway, which is what `start_interval` asks for.
  const known = ["test", "interval", "timeout", "retries", "start_period", "start_interval", "disable"];
  warnUnsupportedKeys(healthcheck, known, location);
  const fields = withoutEmpty({
    ...mapValues({ interval, timeout, retries }, unlessZero),
    startPeriod,
    // Docker only reports an unhealthy container, while balena restarts it.
    onUnhealthy: project.balena ? undefined : "report",
  });
  if (!test?.length) return { fromImage: true, ...fields };
  const [form, ...words] = typeof test === "string" ? ["CMD-SHELL", test] : test;
  if (form === "NONE") return undefined;
  if (form !== "CMD" && form !== "CMD-SHELL")
    return location.at("test").refuse("must start with CMD, CMD-SHELL or NONE");
  return { command: form === "CMD" ? words : words.join(" "), ...fields };
}

function translateDependencies(
  service: Service,
  project: Project,
  enabled: readonly string[],
  location: SourceLocation,
): object {
  const { links = [], volumes_from: volumesFrom = [] } = service;
  const implied = [
    links,
    volumesFrom.filter((one) => !one.startsWith("container:")),
    findNetworkOwner(service, project) ?? [],
  ]
    .flat()
    .map((link) => [link.split(":")[0], null]);
  const all: NonNullable<Service["depends_on"]> = { ...Object.fromEntries(implied), ...service.depends_on };
  const entries = Object.entries(all).flatMap(([name, dependency]) => {
    const { condition = "service_started", required = true } = dependency ?? {};
    warnUnsupportedKeys(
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
  warnUnsupportedKeys(deploy, ["replicas", "resources", "restart_policy"], at);
  warnUnsupportedKeys(
    deploy?.restart_policy,
    ["condition", "max_attempts"],
    at.at("restart_policy"),
    "restarts use the same backoff as Docker",
  );
  warnUnsupportedKeys(deploy?.resources, ["limits"], at.at("resources"));
  warnUnsupportedKeys(deploy?.resources?.limits, ["memory", "cpus"], at.at("resources", "limits"));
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
  const networkOwner = findNetworkOwner(service, project);
  if (networkOwner && !enabled.includes(networkOwner))
    return location
      .at("network_mode")
      .refuse(`${networkOwner} is not a service in this file, or its profile is not enabled`);
  const foreignNetwork =
    !networkOwner && service.network_mode?.includes(":") ? [`--network=${service.network_mode}`] : [];
  if (Object.keys(labels).some((label) => /^(traefik|caddy)\b/.test(label)))
    location
      .at("labels")
      .warn("are not passed to podman, so a reverse proxy that reads them will not see this service");
  const fields = {
    image,
    command: translateCommand(service.command, false),
    entrypoint: translateCommand(service.entrypoint, true),
    user: service.user,
    workdir: service.working_dir,
    env: translateEnvironment(service, project, location),
    ...mounts,
    ...features,
    volumes,
    createHostPaths: hasHostPath(volumes),
    ports: translatePorts(service, balena, location),
    networks: translateNetworks(name, service, project, location),
    networkOf: networkOwner && workloadName(project, networkOwner),
    dockerDefaults: true,
    limits: withoutEmpty({ memory: limits?.memory ?? service.mem_limit, cpus: limits?.cpus ?? service.cpus }),
    healthcheck: translateHealthcheck(name, service, project, location.at("healthcheck")),
    restart: balena ? balenaRestart(service.restart, location.at("restart")) : translateRestart(service),
    dependsOn,
    startedIsEnough: Object.values(dependsOn).includes("running") || undefined,
    stopTimeout: service.stop_grace_period,
    labels,
    podmanArgs: [...mounts.podmanArgs, ...foreignNetwork, ...toPodmanOptions(service, location)],
  };
  return image ? location.parseGenerated(Workload, withoutEmpty(fields)) : undefined;
}
