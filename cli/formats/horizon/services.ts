import { escapeTemplate } from "../../../core/documents/workload/template.ts";
import { mapValues, own, withoutEmpty } from "../../../core/util/records.ts";
import { nameFor, type Place } from "../format.ts";
import { containerFields, needsPrivilege } from "./container.ts";
import { ociArch, versionFits } from "./policies.ts";
import type { Definition, DeploymentPolicy, ForService, UserInput } from "./schema.ts";

export type Defined = { definition: Definition; place: Place };

/** `userInput` is in rising order of precedence. `supplied` are variables that get their value elsewhere. */
export type Bindings = Pick<DeploymentPolicy, "userInput" | "secretBinding"> & {
  fromSecrets: string[];
  supplied(definition: Definition): string[];
};

export const containersOf = ({
  deployment,
}: Definition): [string, NonNullable<NonNullable<Definition["deployment"]>["services"]>[string]][] =>
  Object.entries(deployment?.services ?? {});

export const isPrivileged = ({ definition }: Defined): boolean =>
  containersOf(definition).some(([, container]) => needsPrivilege(container));

export function workloadNames(definition: Definition): string[] {
  const containers = containersOf(definition);
  return containers.map(([name]) => nameFor(containers.length > 1 ? `${definition.url}-${name}` : definition.url));
}

function concerns(
  { serviceUrl, serviceArch, serviceVersionRange }: ForService,
  { url, arch, version }: Definition,
): boolean {
  const anyArch = !serviceArch || serviceArch === "*";
  return (
    serviceUrl === url &&
    (anyArch || ociArch(serviceArch) === ociArch(arch)) &&
    versionFits(version, serviceVersionRange)
  );
}

export function inputsFor(definition: Definition, userInput: readonly UserInput[]): Record<string, string> {
  const inputs = userInput.filter((entry) => concerns(entry, definition)).flatMap((entry) => entry.inputs);
  return Object.fromEntries(inputs.map(({ name, value }) => [name, escapeTemplate([value].flat().join(" "))]));
}

/** The newest definition of each service that this one requires. */
function requiredBy({ definition, place }: Defined, all: readonly Defined[]): Defined[] {
  return definition.requiredServices.flatMap(({ url, version, versionRange = version }, i) => {
    const fitting = all.filter(
      ({ definition: other }) =>
        other.url === url &&
        ociArch(other.arch) === ociArch(definition.arch) &&
        versionFits(other.version, versionRange),
    );
    const [newest] = fitting.sort((a, b) =>
      b.definition.version.localeCompare(a.definition.version, "en", { numeric: true }),
    );
    return (
      newest ??
      place
        .at("requiredServices", i)
        .refuse(`the definition of ${url} for ${definition.arch} is not there; give it with -f`) ??
      []
    );
  });
}

/** A service with all that it requires, each with what it requires directly. */
export function withRequired(top: Defined, all: readonly Defined[]): Map<Defined, Defined[]> {
  const found = new Map<Defined, Defined[]>([[top, requiredBy(top, all)]]);
  for (const required of found.values())
    for (const one of required) if (!found.has(one)) found.set(one, requiredBy(one, all));
  return found;
}

function variablesOf({ definition, place }: Defined, bindings: Bindings): Record<string, string> {
  const declared = [...definition.userInput, ...definition.userInputs];
  const defaults = Object.fromEntries(
    declared.flatMap(({ name, defaultValue }) => (defaultValue ? [[name, defaultValue]] : [])),
  );
  const values = {
    ...mapValues<string, string>(defaults, escapeTemplate),
    ...inputsFor(definition, bindings.userInput),
  };
  const missing = declared
    .map(({ name }) => name)
    .filter((name) => !Object.hasOwn(values, name) && !bindings.supplied(definition).includes(name));
  if (missing.length > 0)
    place
      .at("userInput")
      .warn(`nothing gives ${missing.join(", ")} a value; the service starts without, unless a Device's env does`);
  // Those that --secret names need to be there for it to take their place.
  const awaited = Object.fromEntries(
    declared.flatMap(({ name }) => (bindings.fromSecrets.includes(name) ? [[name, ""]] : [])),
  );
  const own = { HZN_DEVICE_ID: "${{ device.name }}", HZN_NODE_ID: "${{ device.name }}", HZN_ARCH: definition.arch };
  return { ...own, ...awaited, ...values };
}

/** Each service has a network, which those that require it join. So it is the same workload for all of them. */
export function workloadsOf(service: Defined, required: readonly Defined[], bindings: Bindings): [string, object][] {
  const { definition, place } = service;
  const networkOf = ({ url }: Definition): string => `hzn-${nameFor(url)}`.slice(0, 63);
  const secrets = Object.assign(
    {},
    ...bindings.secretBinding.filter((entry) => concerns(entry, definition)).flatMap((entry) => entry.secrets),
  );
  const variables = variablesOf(service, bindings);
  const dependsOn = Object.fromEntries(
    required.flatMap((one) => workloadNames(one.definition)).map((name) => [name, "running"]),
  );

  return containersOf(definition).map(([name, container], i) => {
    const at = place.at("deployment", "services", name);
    const fields = containerFields(container, at);
    const files = Object.keys(container.secrets ?? {}).flatMap((key) => {
      const bound = own<string>(secrets, key);
      if (!bound) return at.at("secrets", key).refuse("no secretBinding of the deployment policy names it") ?? [];
      at.at("secrets", key).warn(
        `is the secret ${nameFor(bound)}, as it is; store it as the JSON {"key": …, "value": …} that the service reads`,
      );
      return [[`/open-horizon-secrets/${key}`, { secret: nameFor(bound) }]];
    });
    const joined = required.map((one) => [networkOf(one.definition), {}]);
    const networks =
      container.network === "host"
        ? { host: {} }
        : { ...Object.fromEntries(joined), [networkOf(definition)]: { aliases: [name] } };
    const workload = {
      ...fields,
      env: { ...variables, ...fields.env },
      files: Object.fromEntries(files),
      networks,
      dependsOn,
    };
    return [workloadNames(definition)[i] ?? name, withoutEmpty(workload)];
  });
}
