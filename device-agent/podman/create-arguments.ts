import { defaultRestart, defaultStopTimeout } from "../../core/model/workload.ts";
import type { Spec } from "../planner/desired.ts";
import { labels } from "./labels.ts";

/** What follows `podman run` or `podman create`. Each value is joined to its flag, so none can be read as a flag. */
export function createArguments(device: string, workload: string, { hash, inputs, settings, claims }: Spec): string[] {
  const { entrypoint, env = {}, limits } = inputs;
  const options: Record<string, string | number | string[] | undefined> = {
    name: claims.name,
    label: [`${labels.device}=${device}`, `${labels.workload}=${workload}`, `${labels.hash}=${hash}`],
    pull: "never",
    restart: inputs.restart ?? defaultRestart,
    "stop-timeout": settings.stopTimeout ?? defaultStopTimeout,
    entrypoint: entrypoint?.join("") && JSON.stringify(entrypoint),
    user: inputs.user,
    workdir: inputs.workdir,
    env: Object.entries(env).map(([key, value]) => `${key}=${value}`),
    publish: inputs.ports,
    volume: inputs.volumes,
    memory: limits?.memory,
    cpus: limits?.cpus,
  };
  const flags = Object.entries(options).flatMap(([flag, values]) =>
    [values ?? []].flat().map((value) => `--${flag}=${value}`),
  );
  return [...flags, ...(inputs.podmanArgs ?? []), "--", inputs.image, ...(inputs.command ?? [])];
}
