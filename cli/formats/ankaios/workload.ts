import { Refusal } from "../../../core/errors.ts";
import { check, describeProblem, type Path, type Problem, parseOrRefuse } from "../../../core/model/check.ts";
import type { Condition } from "../../../core/model/policies.ts";
import { escapeTemplate } from "../../../core/model/template.ts";
import { Workload } from "../../../core/model/workload.ts";
import { mapValues, withoutEmpty } from "../../../core/records.ts";
import { parseYaml } from "../../input/parse-yaml.ts";
import { type ManifestWorkload, PodmanConfig } from "./manifest.ts";
import { translateOptions } from "./run-options.ts";

/** Paths start at the workload. */
export type Translation = { workload?: Workload; problems: Problem[]; warnings: Problem[] };

const policies = { NEVER: "no", ON_FAILURE: "on-failure", ALWAYS: "always" } as const;

const conditions = {
  ADD_COND_RUNNING: "running",
  ADD_COND_SUCCEEDED: "succeeded",
  ADD_COND_FAILED: "failed",
  RUNNING: "running",
  STOPPED: "succeeded",
} satisfies Record<string, Condition>;

function unsupported({ runtime, configs = {}, files = [], agent }: ManifestWorkload): Problem[] {
  const problems: Problem[] = [];
  const refuse = (message: string, ...path: Path): number => problems.push({ path, message });
  if (runtime !== "podman") refuse(`only the podman runtime is supported yet, and this is ${runtime}`, "runtime");
  if (Object.keys(configs).length > 0) refuse("configs and their templates are not supported yet", "configs");
  else if (agent?.includes("{{")) refuse("is a template, and the workload has no configs", "agent");
  if (files.length > 0) refuse("files are not supported yet", "files");
  return problems;
}

function ignoredFields(source: ManifestWorkload): Problem[] {
  const warnings: Problem[] = [];
  for (const field of ["accessRights", "controlInterfaceAccess"] as const) {
    if (!Object.values(source[field] ?? {}).some((rules) => rules?.length)) continue;
    warnings.push({ path: [field], message: "is ignored: Drover gives workloads no control interface" });
  }
  if (source.updateStrategy === "AT_LEAST_ONCE") {
    warnings.push({
      path: ["updateStrategy"],
      message: "is ignored: the old container stops before the new one starts",
    });
  }
  for (const [name, condition] of Object.entries(source.dependencies ?? {})) {
    if (condition === "STOPPED")
      warnings.push({ path: ["dependencies", name], message: "STOPPED is read as succeeded" });
  }
  return warnings;
}

function readConfig(runtimeConfig: string): ReturnType<typeof PodmanConfig.parse> {
  const [config, ...others] = parseYaml({ name: "line", text: runtimeConfig });
  if (others.length > 0) throw new Refusal("must be one map");
  return parseOrRefuse(PodmanConfig, config?.value ?? {});
}

export function translateWorkload(source: ManifestWorkload): Translation {
  const problems = unsupported(source);
  const warnings = ignoredFields(source);
  if (problems.length > 0) return { problems, warnings };
  const inConfig = (message: string): Problem => ({ path: ["runtimeConfig"], message });

  try {
    const { image, generalOptions = [], commandOptions = [], commandArgs = [] } = readConfig(source.runtimeConfig);
    if (generalOptions.length > 0) {
      // Others, such as --root, would put the container where the agent does not look.
      if (!/^--log-level[= ]\w+$/.test(generalOptions.join(" "))) throw new Refusal("generalOptions are not supported");
      warnings.push(inConfig("generalOptions are ignored: podman keeps its own log level"));
    }
    const options = translateOptions(commandOptions);
    warnings.push(...options.warnings.map(inConfig));
    const restart = source.restartPolicy ? policies[source.restartPolicy] : source.restart ? "on-failure" : "no";
    const fields = withoutEmpty({
      image,
      command: commandArgs.map(escapeTemplate),
      restart,
      ...options.fields,
      dependsOn: mapValues(source.dependencies ?? {}, (condition) => conditions[condition]),
      labels: source.tags,
    });
    if (restart !== "no" && fields.restart !== restart) warnings.push(inConfig(`--restart overrides ${restart}`));
    const checked = check(Workload, fields);
    if (checked.ok) return { workload: checked.value, problems, warnings };
    return { problems: checked.problems.map((problem) => inConfig(describeProblem(problem))), warnings };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return {
      problems: error.message
        .replace(/^line:/, "line ")
        .split("\n")
        .map(inConfig),
      warnings,
    };
  }
}
