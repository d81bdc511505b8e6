import type * as z from "zod";
import { escapeTemplate } from "../../../core/documents/workload/template.ts";
import { Workload } from "../../../core/documents/workload/workload.ts";
import type { Condition } from "../../../core/status/conditions.ts";
import { ValidationError } from "../../../core/util/errors.ts";
import { mapValues, withoutEmpty } from "../../../core/util/records.ts";
import { parseOrThrow } from "../../../core/validation/check.ts";
import { parseYaml } from "../../input/parse-yaml.ts";
import type { Place } from "../format.ts";
import { KubeConfig, type ManifestWorkload, PodmanConfig } from "./manifest.ts";
import { translateOptions } from "./run-options.ts";

const policies = { NEVER: "no", ON_FAILURE: "on-failure", ALWAYS: "always" } as const;

const conditions = {
  ADD_COND_RUNNING: "running",
  ADD_COND_SUCCEEDED: "succeeded",
  ADD_COND_FAILED: "failed",
  RUNNING: "running",
  STOPPED: "succeeded",
} satisfies Record<string, Condition>;

function warnOfIgnored(source: ManifestWorkload, place: Place): void {
  for (const field of ["accessRights", "controlInterfaceAccess"] as const) {
    const hasRules = Object.values(source[field] ?? {}).some((rules) => rules?.length);
    if (hasRules) place.at(field).warn("is ignored: Drover gives workloads no control interface");
  }
  if (source.updateStrategy === "AT_LEAST_ONCE") {
    place.at("updateStrategy").warn("is ignored: the old container stops before the new one starts");
  }
  if (source.runtime === "containerd") place.at("runtime").warn("the workload runs on podman instead");
  for (const [name, condition] of Object.entries(source.dependencies ?? {})) {
    if (condition === "STOPPED") place.at("dependencies", name).warn("STOPPED is read as succeeded");
  }
}

function readConfig<T extends { generalOptions?: string[] }>(schema: z.ZodType<T>, text: string, place: Place): T {
  const [document, ...others] = parseYaml({ name: "line", text });
  if (others.length > 0) throw new ValidationError("must be one map");
  const config = parseOrThrow(schema, document?.value ?? {});
  if (config.generalOptions?.length)
    place.warn("generalOptions are ignored: every workload uses the device's one podman");
  return config;
}

function containerFields(source: ManifestWorkload, place: Place): object {
  const { image, commandOptions = [], commandArgs = [] } = readConfig(PodmanConfig, source.runtimeConfig, place);
  const options = translateOptions(commandOptions);
  for (const warning of options.warnings) place.warn(warning);
  const restart = source.restartPolicy ? policies[source.restartPolicy] : source.restart ? "on-failure" : "no";
  if (restart !== "no" && restart !== (options.fields.restart ?? restart)) place.warn(`--restart overrides ${restart}`);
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

function kubeFields(source: ManifestWorkload, place: Place): object {
  const { manifest, playOptions, ...others } = readConfig(KubeConfig, source.runtimeConfig, place);
  if (source.files?.length)
    throw new ValidationError("podman-kube takes no files, in Ankaios as here; use a ConfigMap");
  if (others.downOptions?.length) place.warn("downOptions are ignored: the pods are removed, and their volumes kept");
  if (others.controlInterfaceTarget) place.warn("controlInterfaceTarget is ignored: there is no control interface");
  if (source.restart || (source.restartPolicy ?? "NEVER") !== "NEVER") {
    place.warn("the manifest's own restartPolicy applies, and not the workload's");
  }
  return { kube: manifest, podmanArgs: playOptions };
}

/** `source` has had its templates rendered. */
export function translateWorkload(source: ManifestWorkload, place: Place): Workload | undefined {
  warnOfIgnored(source, place);
  const config = place.at("runtimeConfig");
  try {
    const fields = source.runtime === "podman-kube" ? kubeFields(source, config) : containerFields(source, config);
    const dependsOn = mapValues(source.dependencies ?? {}, (condition) => conditions[condition]);
    return config.made(Workload, withoutEmpty({ ...fields, dependsOn, labels: source.tags }));
  } catch (error) {
    if (!(error instanceof ValidationError)) throw error;
    for (const line of error.message.replace(/^line:/, "line ").split("\n")) config.refuse(line);
    return undefined;
  }
}
