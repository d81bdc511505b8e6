import { basename } from "node:path";
import { apiVersion } from "../../../core/documents/document-kind.ts";
import { withoutEmpty } from "../../../core/util/records.ts";
import { type Format, nameFor, type Place, placementFor, type ReadOptions, warnOfOthers } from "../format.ts";
import { type Files, folderFor, isHorizon, type Placed, sortFiles } from "./files.ts";
import { allowPrivileged, allProperties, constraintsOf, ociArch } from "./policies.ts";
import type { DeploymentPolicy, Policy } from "./schema.ts";
import {
  containersOf,
  type Defined,
  inputsFor,
  isPrivileged,
  withRequired,
  workloadNames,
  workloadsOf,
} from "./services.ts";

/** With `forOneNode`, the user input is that device's, and otherwise every device's. */
type Context = { files: Files; options: ReadOptions; forOneNode: boolean };

function readNode({ policy, place }: Placed<Policy>, name: string, { definitions, userInput }: Files): void {
  const { deployment, management } = policy;
  if (management?.properties.length || management?.constraints.length)
    place.at("management").warn("is ignored: Drover does not upgrade agents");
  const properties = {
    ...allProperties(policy, place),
    ...(deployment && allProperties(deployment, place.at("deployment"))),
  };
  const accepts = deployment?.constraints.length
    ? constraintsOf(deployment, place.at("deployment"))
    : constraintsOf(policy, place);
  const env = definitions.flatMap(({ definition }) =>
    workloadNames(definition).map((workload) => [workload, inputsFor(definition, userInput)]),
  );
  place.add(
    withoutEmpty({
      apiVersion,
      kind: "Device",
      name,
      properties,
      accepts: accepts.join(" && "),
      env: withoutEmpty(Object.fromEntries(env)),
    }),
  );
}

/** The definitions, one for each architecture, of the version that the policy prefers. */
function chosenBy(
  { policy: { service }, place }: Placed<DeploymentPolicy>,
  definitions: readonly Defined[],
): Defined[] {
  const rank = ({ priority }: (typeof service.serviceVersions)[number]): number => priority?.priority_value ?? 0;
  const [preferred, ...others] = service.serviceVersions.toSorted((a, b) => rank(a) - rank(b));
  const at = place.at("service");
  if (others.length > 0)
    at.at("serviceVersions").warn(
      `only ${preferred?.version} is deployed; to fall back on failure, give the deployment a rollout`,
    );
  warnOfOthers(
    withoutEmpty(service),
    ["name", "org", "arch", "serviceVersions"],
    at,
    "devices keep running whatever becomes of their link",
  );
  const anyArch = !service.arch || service.arch === "*";
  const chosen = definitions.filter(({ definition: { url, version, arch } }) => {
    return (
      url === service.name &&
      version === preferred?.version &&
      (anyArch || ociArch(arch) === ociArch(service.arch ?? ""))
    );
  });
  if (chosen.length === 0)
    at.refuse(`the definition of ${service.name} ${preferred?.version} is not there; give it with -f`);
  return chosen;
}

function selectorText(place: Place, options: ReadOptions): string[] | undefined {
  const selector = placementFor(place, options);
  if (selector && "devices" in selector) return [`drover.name in ${JSON.stringify(selector.devices.join(","))}`];
  return selector && ("where" in selector ? [`(${selector.where})`] : []);
}

function deploy(
  top: Defined,
  name: string,
  governing: Placed<DeploymentPolicy> | undefined,
  { files, options, forOneNode }: Context,
): undefined {
  const { org = "", url, version, arch } = top.definition;
  if (!url)
    return top.place.at("url").refuse("is empty; set the variable that it names, in the environment or in hzn.json");
  const services = withRequired(top, files.definitions);
  const bare = [...services.keys()].find(({ definition }) => containersOf(definition).length === 0);
  if (bare)
    return bare.place
      .at("deployment")
      .refuse("has no containers; a cluster deployment needs Kubernetes, and podman cannot run it");
  const placed = governing ? [] : selectorText(top.place, options);
  if (!placed) return undefined;

  const policies = [
    ...(governing ? [governing] : []),
    ...files.servicePolicies.filter(({ place }) => folderFor(place) === folderFor(top.place)),
  ];
  const privileged = [...services.keys()].some(isPrivileged);
  const where = [
    ...placed,
    ...policies.flatMap(({ policy, place }) => constraintsOf(policy, place)),
    `drover.arch == ${ociArch(arch)}`,
  ];
  if (privileged) where.push(`${allowPrivileged} == true`);
  const builtIn = Object.entries({ url, name: url, org, version, arch }).map(([key, value]) => [
    `openhorizon.service.${key}`,
    value,
  ]);
  const own = policies.toReversed().map(({ policy, place }) => allProperties(policy, place));
  const properties = Object.assign({}, ...own, Object.fromEntries(builtIn), { [allowPrivileged]: privileged });

  const bindings = {
    userInput: [...(governing?.policy.userInput ?? []), ...(forOneNode ? [] : files.userInput)],
    secretBinding: governing?.policy.secretBinding ?? [],
    fromSecrets: Object.keys(options.secrets),
    supplied: (definition: Defined["definition"]): string[] =>
      Object.keys({ ...inputsFor(definition, files.userInput), ...options.secrets }),
  };
  const workloads = Object.fromEntries(
    [...services].flatMap(([service, required]) => workloadsOf(service, required, bindings)),
  );
  (governing ?? top).place.add({
    apiVersion,
    kind: "Deployment",
    name,
    where: where.join(" && "),
    properties,
    workloads,
  });
}

function deployAll(
  chosen: readonly Defined[],
  name: string,
  governing: Placed<DeploymentPolicy> | undefined,
  context: Context,
): void {
  for (const top of chosen)
    deploy(top, chosen.length > 1 ? `${name}-${ociArch(top.definition.arch)}` : name, governing, context);
}

/** Policies and service definitions of Open Horizon. A deployment policy becomes a deployment for each architecture. */
export const horizon: Format = {
  recognizes: isHorizon,

  read(places, options) {
    const files = sortFiles(places, options);
    if (!files.isWhole) return;
    const { definitions, deploymentPolicies, nodePolicies, servicePolicies } = files;
    const devices = options.selector && "devices" in options.selector ? options.selector.devices : [];
    const hasServices = definitions.length + deploymentPolicies.length > 0;
    for (const node of nodePolicies) {
      for (const device of devices) readNode(node, device, files);
      if (devices.length === 0)
        node.place[hasServices ? "warn" : "refuse"](
          "a node policy is left out unless --device names the device that it describes",
        );
    }
    for (const { place } of servicePolicies) {
      if (!definitions.some((defined) => folderFor(defined.place) === folderFor(place)))
        place.refuse("the definition of its service is not there, in its folder");
    }
    if (!hasServices && nodePolicies.length + servicePolicies.length === 0)
      places[0]?.refuse("the definition of its service is not there; give it with -f");

    const context = { files, options, forOneNode: nodePolicies.length > 0 && devices.length > 0 };
    for (const governing of deploymentPolicies) {
      const { policy, place } = governing;
      const hasRival = deploymentPolicies.some(
        (other) => other !== governing && other.policy.service.name === policy.service.name,
      );
      const name =
        options.name ?? nameFor(policy.service.name + (hasRival ? `-${basename(place.source.file, ".json")}` : ""));
      deployAll(chosenBy(governing, definitions), name, governing, context);
    }
    // A service that nothing else deploys goes where the command line says.
    const spokenFor = [
      ...deploymentPolicies.map(({ policy }) => policy.service.name),
      ...definitions.flatMap(({ definition }) => definition.requiredServices.map(({ url }) => url)),
    ];
    for (const url of new Set(definitions.map(({ definition }) => definition.url))) {
      if (!spokenFor.includes(url))
        deployAll(
          definitions.filter(({ definition }) => definition.url === url),
          options.name ?? nameFor(url),
          undefined,
          context,
        );
    }
  },
};
