import * as z from "zod";
import type { Container } from "../workloads/container.ts";
import type { ContainerRef } from "../workloads/engine.ts";
import { podman, toPodmanError, tryPodman } from "./cli.ts";
import { deviceFilter, labels } from "./labels.ts";
import { type Inspection, parseInspections } from "./parse-inspect.ts";
import { mergePods } from "./pods.ts";
import { PodmanQuirks } from "./quirks.ts";
import type { StorageWatcher } from "./storage-watcher.ts";

const PsOutput = z.array(z.object({ Id: z.string(), Labels: z.record(z.string(), z.string()).nullable() }));

export async function listContainers(device: string): Promise<ContainerRef[]> {
  const output = await podman(["ps", "--all", "--format=json", deviceFilter(device)]);
  return PsOutput.parse(JSON.parse(output)).flatMap(({ Id, Labels }) => {
    const workload = Labels?.[labels.workload];
    return workload ? [{ id: Id, workload }] : [];
  });
}

async function inspect(ids: readonly string[]): Promise<Inspection[]> {
  const result = await tryPodman(["container", "inspect", ...ids]);
  const errors = result.stderr.split("\n").filter((line) => /^error/i.test(line));
  const onlyMissing = errors.length > 0 && errors.every((line) => /no such (container|pod)/i.test(line));
  if (result.exitCode !== 0 && !onlyMissing) throw toPodmanError(result);
  return parseInspections(result.stdout);
}

/** Inspects containers, corrects podman's quirks, and merges the containers of each kube workload into one. */
export class Inspector {
  readonly #quirks: PodmanQuirks;

  constructor(
    version: string,
    private readonly storage?: StorageWatcher,
  ) {
    this.#quirks = new PodmanQuirks(version, inspect);
  }

  async inspect(ids: readonly string[]): Promise<Container[]> {
    const corrected: Inspection[] = [];
    for (const inspection of await inspect(ids)) corrected.push(await this.#quirks.correct(inspection));
    this.storage?.locate(corrected[0]?.folder);
    return mergePods(corrected);
  }
}
