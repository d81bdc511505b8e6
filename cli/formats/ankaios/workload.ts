import type * as z from "zod";
import type { DependencyCondition } from "../../../core/documents/workload/policies.ts";
import { escapeTemplate } from "../../../core/documents/workload/template.ts";
import { Workload } from "../../../core/documents/workload/workload.ts";
import { ValidationError } from "../../../core/util/errors.ts";
import { mapValues, withoutEmpty } from "../../../core/util/records.ts";
import { parseOrThrow } from "../../../core/validation/check.ts";
import { parseYaml, YamlError } from "../../input/parse-yaml.ts";
import type { SourceLocation } from "../format.ts";
import { KubeConfig, type ManifestWorkload, PodmanConfig } from "./manifest.ts";
import { translateOptions } from "./run-options.ts";

const policies = { NEVER: "no", ON_FAILURE: "on-failure", ALWAYS: "always" } as const;

const conditions = {
  ADD_COND_RUNNING: "running",
  ADD_COND_SUCCEEDED: "succeeded",
  ADD_COND_FAILED: "failed",
  RUNNING: "running",
  STOPPED: "succeeded",
} satisfies Record<string, DependencyCondition>;

function warnIgnoredFields(source: ManifestWorkload, location: SourceLocation): void {
  for (const field of ["accessRights", "controlInterfaceAccess"] as const) {
    const hasRules = Object.values(source[field] ?? {}).some((rules) => rules?.length);
    if (hasRules) location.at(field).warn("is ignored: Drover has no control interface for workloads");
  }
  if (source.updateStrategy === "AT_LEAST_ONCE") {
    location.at("updateStrategy").warn("is ignored: the old container stops before the new one starts");
  }
  if (source.runtime === "containerd") location.at("runtime").warn("the workload runs on podman instead");
  for (const [name, condition] of Object.entries(source.dependencies ?? {})) {
    if (condition === "STOPPED") location.at("dependencies", name).warn("STOPPED is read as succeeded");
  }
}

function readConfig<T extends { generalOptions?: string[] }>(
  schema: z.ZodType<T>,
  text: string,
  location: SourceLocation,
): T {
  const [document, ...others] = parseYaml({ name: "runtimeConfig", text });
  if (others.length > 0) throw new ValidationError("must be a single YAML document");
  const config = parseOrThrow(schema, document?.value ?? {});
  if (config.generalOptions?.length)
    location.warn("generalOptions are ignored: all workloads on a device use the same podman settings");
  return config;
}

function containerFields(source: ManifestWorkload, location: SourceLocation): object {
  const { image, commandOptions = [], commandArgs = [] } = readConfig(PodmanConfig, source.runtimeConfig, location);
  const options = translateOptions(commandOptions);
  for (const warning of options.warnings) location.warn(warning);
  const restart = source.restartPolicy ? policies[source.restartPolicy] : source.restart ? "on-failure" : "no";
  if (restart !== "no" && restart !== (options.fields.restart ?? restart))
    location.warn(`--restart in commandOptions overrides the restart policy ${restart}`);
  const mounted = (kind: "data" | "binaryData"): Record<string, string> =>
    Object.fromEntries(
      source.files?.flatMap((file) => (file[kind] === undefined ? [] : [[file.mountPoint, file[kind]]])) ?? [],
    );
  const files = {
    files: mapValues(mounted("data"), escapeTemplate),
    binaryFiles: mapValues(mounted("binaryData"), (text) => text.replace(/\s/g, "")),
  };
  return { image, command: commandArgs.map(escapeTemplate), restart, ...options.fields, ...files };
}

function kubeFields(source: ManifestWorkload, location: SourceLocation): object {
  const { manifest, playOptions, ...others } = readConfig(KubeConfig, source.runtimeConfig, location);
  if (source.files?.length)
    throw new ValidationError("podman-kube does not support files, in Ankaios or in Drover; use a ConfigMap");
  if (others.downOptions?.length)
    location.warn("downOptions are ignored: the pods are removed, and their volumes kept");
  if (others.controlInterfaceTarget) location.warn("controlInterfaceTarget is ignored: there is no control interface");
  if (source.restart || (source.restartPolicy ?? "NEVER") !== "NEVER") {
    location.warn("the workload's restart policy is ignored; the restartPolicy in the pod manifest applies");
  }
  return { kube: manifest, podmanArgs: playOptions };
}

/** The templates in `source` must already be rendered. */
export function translateWorkload(source: ManifestWorkload, location: SourceLocation): Workload | undefined {
  warnIgnoredFields(source, location);
  const config = location.at("runtimeConfig");
  try {
    const fields = source.runtime === "podman-kube" ? kubeFields(source, config) : containerFields(source, config);
    const dependsOn = mapValues(source.dependencies ?? {}, (condition) => conditions[condition]);
    return config.parseGenerated(Workload, withoutEmpty({ ...fields, dependsOn, labels: source.tags }));
  } catch (error) {
    if (!(error instanceof ValidationError)) throw error;
    const message = error instanceof YamlError ? `line ${error.line}: ${error.problem}` : error.message;
    for (const line of message.split("\n")) config.refuse(line);
    return undefined;
  }
}
