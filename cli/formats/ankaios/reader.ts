import { apiVersion } from "../../../core/documents/document-kind.ts";
import { describeCycle, findCycle } from "../../../core/documents/workload/dependency-cycles.ts";
import type { Workload } from "../../../core/documents/workload/workload.ts";
import { ValidationError } from "../../../core/util/errors.ts";
import { isRecord, mapValues, own } from "../../../core/util/records.ts";
import type { Format, Place, ReadOptions, Selector } from "../format.ts";
import { render } from "./configs.ts";
import { Manifest, type ManifestWorkload } from "./manifest.ts";
import { translateWorkload } from "./workload.ts";

type Entry = { name: string; source: ManifestWorkload; place: Place };

function manifestAt(top: Place): { manifest: Manifest; place: Place } | undefined {
  const { value } = top.source;
  // As `ank get state` prints it. What stands beside the wrapper is status, and no part of what is desired.
  const wrapped = isRecord(value) && "desiredState" in value;
  for (const key of wrapped ? Object.keys(value) : [])
    if (key !== "desiredState") top.at(key).warn("is ignored: only desiredState is read");
  const place = wrapped ? top.at("desiredState") : top;
  const manifest = place.parse(Manifest, wrapped ? value.desiredState : value);
  if (Object.keys(manifest?.cronJobs ?? {}).length > 0)
    place.at("cronJobs").warn("are ignored: nothing runs on a schedule");
  return manifest && { manifest, place };
}

/** Only a workload that names configs is a template. */
function rendered({ source, place, name }: Entry, configs: Record<string, unknown>): Entry | [] {
  if (Object.keys(source.configs ?? {}).length === 0) return { source, place, name };
  let field = "configs";
  try {
    const values = mapValues(source.configs ?? {}, (key) => {
      if (own(configs, key) === undefined)
        throw new ValidationError(`there is no config ${key} in the files that were given`);
      return configs[key];
    });
    const fill = (at: string, text: string): string => {
      field = at;
      return render(text, values);
    };
    const files = source.files?.map(({ mountPoint, data, binaryData }) => {
      return { mountPoint, data: data && fill("files", data), binaryData: binaryData && fill("files", binaryData) };
    });
    const agent = source.agent && fill("agent", source.agent);
    return {
      name,
      place,
      source: { ...source, files, agent, runtimeConfig: fill("runtimeConfig", source.runtimeConfig) },
    };
  } catch (error) {
    if (!(error instanceof ValidationError)) throw error;
    place.at(field).refuse(error.message);
    return [];
  }
}

/** Ankaios finds a workload by name on any agent, where Drover has to be told the device. */
function located(workload: Workload, agent: string | undefined, entries: ReadonlyMap<string, Entry>): Workload {
  if (!workload.dependsOn) return workload;
  const dependencies = Object.entries(workload.dependsOn).map(([name, condition]) => {
    const theirs = entries.get(name)?.source.agent;
    return [theirs && theirs !== agent ? `${theirs}/${name}` : name, condition];
  });
  return { ...workload, dependsOn: Object.fromEntries(dependencies) };
}

function selectorOf(
  { agent }: ManifestWorkload,
  place: Place,
  { selector, fallback }: ReadOptions,
): Selector | undefined {
  if (agent && selector) place.warn("decides where this runs, and not the command line");
  if (agent) return { devices: [agent] };
  if (selector || agent === undefined)
    return selector ?? fallback ?? place.refuse("is missing; add it, or use --device, --where or --all");
  place.warn("is empty, so the workload is stored and runs nowhere");
  return { devices: [] };
}

/** Manifests of Eclipse Ankaios. Each workload becomes a deployment of the same name. */
export const ankaios: Format = {
  recognizes(value) {
    if (!isRecord(value) || "kind" in value || "services" in value) return false;
    return ["workloads", "desiredState"].some((key) => key in value) || /^v(0\.1|1)$/.test(String(value.apiVersion));
  },

  read(places, options) {
    const manifests = places.flatMap((place) => manifestAt(place) ?? []);
    const configs = Object.assign({}, ...manifests.map(({ manifest }) => manifest.configs));
    const entries = manifests
      .flatMap(({ manifest, place }) =>
        Object.entries(manifest.workloads ?? {}).map(([name, source]) => ({
          name,
          source,
          place: place.at("workloads", name),
        })),
      )
      .flatMap((entry) => rendered(entry, configs));
    const byName = new Map(entries.map((entry) => [entry.name, entry]));
    const cycle = findCycle(new Map(entries.map(({ name, source }) => [name, { dependsOn: source.dependencies }])));
    if (cycle)
      return byName
        .get(cycle[0] ?? "")
        ?.place.at("dependencies")
        .refuse(describeCycle(cycle));

    for (const { name, source, place } of entries) {
      const workload = translateWorkload(source, place);
      const selector = selectorOf(source, place.at("agent"), options);
      if (!workload || !selector) continue;
      place.add({
        apiVersion,
        kind: "Deployment",
        name,
        ...selector,
        workloads: { [name]: located(workload, source.agent, byName) },
      });
    }
  },
};
