import { check, type Path, type Problem } from "../../../core/model/check.ts";
import { describeCycle, findCycle } from "../../../core/model/cycles.ts";
import { apiVersion } from "../../../core/model/documents.ts";
import type { Workload } from "../../../core/model/workload.ts";
import { isRecord, mapValues, own } from "../../../core/records.ts";
import type { Format, Reading, ReadOptions, Selector } from "../format.ts";
import { Manifest, type ManifestWorkload } from "./manifest.ts";
import { translateWorkload } from "./workload.ts";

type Workloads = Record<string, ManifestWorkload>;

const under = (path: Path, problems: readonly Problem[]): Problem[] =>
  problems.map((problem) => ({ ...problem, path: [...path, ...problem.path] }));

function dependencyProblems(workloads: Workloads): Problem[] {
  const cycle = findCycle(new Map(Object.entries(mapValues(workloads, (w) => ({ dependsOn: w.dependencies })))));
  return cycle ? [{ path: [cycle[0] ?? "", "dependencies"], message: describeCycle(cycle) }] : [];
}

/** Ankaios finds a workload by name on any agent, where Drover has to be told the device. */
function located(workload: Workload, agent: string | undefined, workloads: Workloads): Workload {
  if (!workload.dependsOn) return workload;
  const entries = Object.entries(workload.dependsOn).map(([name, condition]) => {
    const theirs = own(workloads, name)?.agent;
    return [theirs && theirs !== agent ? `${theirs}/${name}` : name, condition];
  });
  return { ...workload, dependsOn: Object.fromEntries(entries) };
}

function placeOf({ agent }: ManifestWorkload, { selector, fallback }: ReadOptions): [Selector | undefined, string?] {
  if (agent) return [{ devices: [agent] }, selector && "decides where this runs, and not the command line"];
  if (selector || agent === undefined) return [selector ?? fallback];
  return [{ devices: [] }, "is empty, so the workload is stored and runs nowhere"];
}

function readWorkloads(workloads: Workloads, options: ReadOptions): Reading {
  const reading: Reading = { documents: [], problems: dependencyProblems(workloads), warnings: [] };
  for (const [name, source] of Object.entries(workloads)) {
    const { workload, problems, warnings } = translateWorkload(source);
    const [selector, remark] = placeOf(source, options);
    if (remark) warnings.push({ path: ["agent"], message: remark });
    if (!selector) problems.push({ path: ["agent"], message: "is missing; add it, or use --device, --where or --all" });
    reading.problems.push(...under([name], problems));
    reading.warnings.push(...under([name], warnings));
    if (!workload || !selector) continue;
    const document = {
      apiVersion,
      kind: "Deployment",
      name,
      ...selector,
      workloads: { [name]: located(workload, source.agent, workloads) },
    } as const;
    reading.documents.push({ document, path: [name] });
  }
  return reading;
}

/** Manifests of Eclipse Ankaios. Each workload becomes a deployment of the same name. */
export const ankaios: Format = {
  recognises(value) {
    if (!isRecord(value) || "kind" in value) return false;
    return ["workloads", "desiredState"].some((key) => key in value) || /^v(0\.1|1)$/.test(String(value.apiVersion));
  },

  read({ value }, options) {
    // As `ank get state` prints it. What stands beside the wrapper is status, and no part of what is desired.
    const wrapped = isRecord(value) && "desiredState" in value;
    const root = wrapped ? ["desiredState"] : [];
    const checked = check(Manifest, wrapped ? value.desiredState : value);
    if (!checked.ok) return { documents: [], problems: under(root, checked.problems), warnings: [] };

    const { workloads = {}, configs = {}, cronJobs = {} } = checked.value;
    const path = [...root, "workloads"];
    const reading = readWorkloads(workloads, options);
    const refused = Object.entries({ configs, cronJobs }).filter(([, entries]) => Object.keys(entries).length > 0);
    const beside = wrapped ? Object.keys(value).filter((key) => key !== "desiredState") : [];
    return {
      documents: reading.documents.map((entry) => ({ ...entry, path: [...path, ...entry.path] })),
      problems: [
        ...under(path, reading.problems),
        ...refused.map(([key]) => ({ path: [...root, key], message: "are not supported yet" })),
      ],
      warnings: [
        ...under(path, reading.warnings),
        ...beside.map((key) => ({ path: [key], message: "is ignored: only desiredState is read" })),
      ],
    };
  },
};
