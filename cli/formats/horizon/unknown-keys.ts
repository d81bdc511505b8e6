import { type SourceLocation, warnUnknownKeys } from "../format.ts";
import { Definition, DeploymentPolicy, Policy, type UserInput, type UserInputFile } from "./schema.ts";

/** Metadata for people or for the Horizon exchange. It does not affect what runs, so it gets no warning. */
const descriptive = ["label", "description", "documentation", "public", "owner", "created", "lastUpdated"];
const forService = ["serviceOrgid", "serviceUrl", "serviceArch", "serviceVersionRange"];

function warnUnknownKeysInList(entries: readonly object[], known: readonly string[], location: SourceLocation): void {
  for (const [i, entry] of entries.entries()) warnUnknownKeys(entry, known, location.at(i));
}

export function checkPolicyKeys(policy: Policy, location: SourceLocation): void {
  warnUnknownKeys(policy, [...Object.keys(Policy.shape), ...descriptive], location);
  warnUnknownKeys(policy.deployment, ["properties", "constraints"], location.at("deployment"));
}

export function checkUserInputKeys(input: UserInput, location: SourceLocation): void {
  warnUnknownKeys(input, [...forService, "inputs"], location);
}

export function checkUserInputFileKeys(file: UserInputFile, location: SourceLocation): void {
  warnUnknownKeys(file, ["services"], location);
  warnUnknownKeysInList(file.services, ["org", "url", "versionRange", "variables"], location.at("services"));
}

export function checkDeploymentPolicyKeys(policy: DeploymentPolicy, location: SourceLocation): void {
  warnUnknownKeys(policy, [...Object.keys(DeploymentPolicy.shape), ...descriptive], location);
  warnUnknownKeysInList(policy.userInput, [...forService, "inputs"], location.at("userInput"));
  warnUnknownKeysInList(policy.secretBinding, [...forService, "secrets"], location.at("secretBinding"));
}

export function checkDefinitionKeys(definition: Definition, location: SourceLocation): void {
  // The cluster fields need no warning: a definition without containers is refused later, and one with containers runs
  // them.
  const signed = ["deploymentSignature", "clusterDeployment", "clusterDeploymentSignature"];
  warnUnknownKeys(definition, [...Object.keys(Definition.shape), ...descriptive, ...signed], location);
  warnUnknownKeys(definition.deployment, ["services"], location.at("deployment"));
  warnUnknownKeysInList(
    definition.requiredServices,
    ["org", "url", "arch", "version", "versionRange"],
    location.at("requiredServices"),
  );
  for (const key of ["userInput", "userInputs"] as const)
    warnUnknownKeysInList(definition[key], ["name", "label", "type", "defaultValue"], location.at(key));
}
