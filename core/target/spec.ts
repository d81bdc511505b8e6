import * as z from "zod";
import { parseDuration, parseSize } from "../model/units.ts";
import { Condition, defaultRestart, defaultStopTimeout, Restart, type Workload } from "../model/workload.ts";
import { sortedUnique, withoutEmpty } from "../records.ts";

const words = z.array(z.string()).optional();

/** All that reaches a container, resolved for one device. Its digest is the input hash. */
export const Inputs = z.object({
  image: z.string(),
  command: words,
  entrypoint: words,
  user: z.string().optional(),
  workdir: z.string().optional(),
  env: z.record(z.string(), z.string()).optional(),
  ports: words,
  volumes: words,
  limits: z.object({ memory: z.number().optional(), cpus: z.number().optional() }).optional(),
  restart: Restart.optional(),
  podmanArgs: words,
});
export type Inputs = z.infer<typeof Inputs>;

/** What changes in place. */
export const Settings = z.object({
  dependsOn: z.record(z.string(), Condition).optional(),
  /** In seconds. */
  stopTimeout: z.number().optional(),
  labels: z.record(z.string(), z.string()).optional(),
});
export type Settings = z.infer<typeof Settings>;

function normalVolume(volume: string): string {
  const [source, destination, options = ""] = volume.split(":");
  const kept = sortedUnique(options.split(",")).filter((option) => option !== "rw");
  return [source, destination, kept.filter(Boolean).join(",")].filter(Boolean).join(":");
}

/**
 * One spelling for each meaning, with absent, empty and default values left out.
 * A change to what this gives for an existing workload restarts containers in every fleet.
 */
export function inputsOf(workload: Workload): Inputs {
  const { image, command, entrypoint, user, workdir, env, podmanArgs, limits, restart } = workload;
  return withoutEmpty({
    image,
    command,
    entrypoint,
    user,
    workdir,
    env,
    podmanArgs,
    ports: sortedUnique(workload.ports?.map((port) => port.toLowerCase().replace(/\/tcp$/, "")) ?? []),
    volumes: sortedUnique(workload.volumes?.map(normalVolume) ?? []),
    limits: withoutEmpty({ memory: parseSize(limits?.memory ?? "0") || undefined, cpus: limits?.cpus || undefined }),
    restart: restart === defaultRestart ? undefined : restart?.replace(/:0$/, ""),
  });
}

export function settingsOf({ dependsOn, labels, stopTimeout }: Workload): Settings {
  const seconds = stopTimeout === undefined ? undefined : Math.ceil(parseDuration(stopTimeout) / 1000);
  return withoutEmpty({ dependsOn, labels, stopTimeout: seconds === defaultStopTimeout ? undefined : seconds });
}
