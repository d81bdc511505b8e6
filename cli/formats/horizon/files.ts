import { basename, dirname, join, resolve } from "node:path";
import type * as z from "zod";
import { isRecord, mapValues } from "../../../core/util/records.ts";
import { parseYaml } from "../../input/parse-yaml.ts";
import { readTextIfThere } from "../../input/read-files.ts";
import type { Place, ReadOptions } from "../format.ts";
import { interpolated, type Variables } from "../interpolate.ts";
import { Definition, DeploymentPolicy, Policy, UserInput, UserInputFile } from "./schema.ts";
import type { Defined } from "./services.ts";
import {
  warnOfDefinition,
  warnOfDeploymentPolicy,
  warnOfPolicy,
  warnOfUserInput,
  warnOfUserInputFile,
} from "./unknown-keys.ts";

export type Placed<T> = { policy: T; place: Place };

export type Files = {
  definitions: Defined[];
  deploymentPolicies: Placed<DeploymentPolicy>[];
  servicePolicies: Placed<Policy>[];
  nodePolicies: Placed<Policy>[];
  userInput: UserInput[];
  /** What the others lack may be in a file that was refused. */
  isWhole: boolean;
};

export const folderFor = ({ source }: Place): string => dirname(resolve(source.file));

/** As for `hzn`: the environment goes before the folder's `hzn.json`, and ARCH is this machine's if neither has it. */
function variablesFor(place: Place, { env, disk }: ReadOptions): Variables {
  const path = join(folderFor(place), "hzn.json");
  const [config] = parseYaml({ name: path, text: readTextIfThere(path, disk) ?? "" });
  const { MetadataVars, ...top } = isRecord(config?.value) ? config.value : {};
  const own = mapValues({ ...top, ...(isRecord(MetadataVars) && MetadataVars) }, String);
  return { ARCH: process.arch === "x64" ? "amd64" : process.arch, ...own, ...env };
}

export function isHorizon(value: unknown): boolean {
  if (!isRecord(value) || "apiVersion" in value || "kind" in value) return false;
  const marks = [
    "constraints",
    "properties",
    "service",
    "url",
    "serviceUrl",
    "MetadataVars",
    "HZN_ORG_ID",
    "management",
    "deployment",
  ];
  return marks.some((key) => key in value) || Array.isArray(value.services);
}

/** A node's and a service's policy look alike, so the file's name has to tell. */
function isNodePolicy({ source }: Place, value: Record<string, unknown>, { selector }: ReadOptions): boolean {
  if ("deployment" in value || "management" in value || /node/i.test(basename(source.file))) return true;
  return !/service/i.test(basename(source.file)) && selector !== undefined && "devices" in selector;
}

export function sortFiles(places: readonly Place[], options: ReadOptions): Files {
  const files: Files = {
    definitions: [],
    deploymentPolicies: [],
    servicePolicies: [],
    nodePolicies: [],
    userInput: [],
    isWhole: true,
  };
  const read = <T>(
    place: Place,
    schema: z.ZodType<T>,
    value: unknown,
    warnOf: (parsed: T, place: Place) => void,
  ): T | undefined => {
    const parsed = place.parse(schema, value);
    if (parsed) warnOf(parsed, place);
    else files.isWhole = false;
    return parsed;
  };
  for (const place of places.filter(({ source }) => basename(source.file) !== "hzn.json")) {
    const value = interpolated(place.source.value, variablesFor(place, options), place, true);
    if (!isRecord(value)) place.refuse("is not a document of Open Horizon");
    else if ("url" in value) {
      const definition = read(place, Definition, value, warnOfDefinition);
      if (definition) files.definitions.push({ definition, place });
    } else if ("service" in value) {
      const policy = read(place, DeploymentPolicy, value, warnOfDeploymentPolicy);
      if (policy) files.deploymentPolicies.push({ policy, place });
    } else if ("serviceUrl" in value)
      files.userInput.push(...[read(place, UserInput, value, warnOfUserInput) ?? []].flat());
    else if ("services" in value) {
      for (const { url, versionRange, variables } of read(place, UserInputFile, value, warnOfUserInputFile)?.services ??
        []) {
        const inputs = Object.entries(variables ?? {}).map(([name, input]) => ({ name, value: input }));
        files.userInput.push({ serviceUrl: url, serviceVersionRange: versionRange, inputs });
      }
    } else {
      const policy = read(place, Policy, value, warnOfPolicy);
      if (policy)
        files[isNodePolicy(place, value, options) ? "nodePolicies" : "servicePolicies"].push({ policy, place });
    }
  }
  return files;
}
