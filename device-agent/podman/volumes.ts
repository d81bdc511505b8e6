/** Keeps a workload's data from one container to the next. */

import { posix } from "node:path";
import { parsePodmanArgs } from "../../core/documents/workload/podman-args.ts";
import type { ContainerInputs } from "../../core/protocol/workload-spec.ts";
import { own } from "../../core/util/records.ts";
import type { Stored } from "../state/stored.ts";
import type { Container } from "../workloads/container.ts";
import type { Ledger } from "./gc/ledger.ts";
import type { ImageConfig } from "./image-config.ts";

const clean = (path: string): string => posix.resolve("/", path);

/** An entry outlives its workload, as the volume does, so a deletion that is rolled back loses no data. */
export function recordAnonymousVolumes(containers: readonly Container[], ledger: Stored<Ledger>): void {
  for (const { workload, anonymousVolumes = {} } of containers) {
    const known = own(ledger.value.volumes, workload);
    if (Object.entries(anonymousVolumes).every(([path, name]) => own(known, path) === name)) continue;
    void ledger.set({
      ...ledger.value,
      volumes: { ...ledger.value.volumes, [workload]: { ...known, ...anonymousVolumes } },
    });
  }
}

/** Returns the paths at which the workload mounts something other than an anonymous volume. */
function listMountedPaths({ volumes = [], files, binaryFiles, podmanArgs = [] }: ContainerInputs): string[] {
  const fromArgs = parsePodmanArgs(podmanArgs).flatMap(({ name, value = "" }) => {
    if (name === "mount") return /(?:^|,)(?:dst|dest|destination|target)=([^,]+)/.exec(value)?.[1] ?? [];
    return name === "volume" ? value.split(":").slice(0, 2).slice(-1) : name === "tmpfs" ? value.split(":", 1) : [];
  });
  const named = volumes.flatMap((volume) => volume.split(":")[1] ?? []);
  return [...named, ...fromArgs, ...Object.keys({ ...files, ...binaryFiles })].map(clean);
}

/** Returns the workload's volumes. Where podman would create an anonymous one, it is the previous container's instead. */
export async function withInheritedVolumes(
  workload: string,
  inputs: ContainerInputs,
  ledger: Stored<Ledger>,
  readImage: () => Promise<ImageConfig>,
): Promise<string[]> {
  const { volumes = [] } = inputs;
  const previous = Object.entries(own(ledger.value.volumes, workload) ?? {});
  if (previous.length === 0) return volumes;
  const declared = [...volumes.filter((volume) => !volume.includes(":")), ...(await readImage()).volumes].map(clean);
  const mounted = listMountedPaths(inputs);
  const inherited = previous.filter(([path]) => declared.includes(clean(path)) && !mounted.includes(clean(path)));
  return [
    ...volumes.filter((volume) => volume.includes(":") || !inherited.some(([path]) => clean(path) === clean(volume))),
    ...inherited.map(([path, name]) => `${name}:${path}`),
  ];
}
