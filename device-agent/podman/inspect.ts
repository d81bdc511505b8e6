import { existsSync } from "node:fs";
import { LRUCache } from "lru-cache";
import * as z from "zod";
import { type Container, policyWouldRestart } from "../workloads/container.ts";
import type { ContainerRef } from "../workloads/engine.ts";
import { podman, toPodmanError, tryPodman } from "./cli.ts";
import { wasStoppedByUser } from "./events.ts";
import { deviceFilter, labels } from "./labels.ts";
import { type Inspection, parseInspections } from "./parse-inspect.ts";
import { mergePods } from "./pods.ts";
import type { StorageWatcher } from "./storage-watcher.ts";

const Listing = z.array(z.object({ Id: z.string(), Labels: z.record(z.string(), z.string()).nullable() }));

export async function listContainers(device: string): Promise<ContainerRef[]> {
  const output = await podman(["ps", "--all", "--format=json", deviceFilter(device)]);
  return Listing.parse(JSON.parse(output)).flatMap(({ Id, Labels }) => {
    const workload = Labels?.[labels.workload];
    return workload ? [{ id: Id, workload }] : [];
  });
}

async function inspect(ids: readonly string[]): Promise<Inspection[]> {
  const outcome = await tryPodman(["container", "inspect", ...ids]);
  const complaints = outcome.stderr.split("\n").filter((line) => /^error/i.test(line));
  const onlyMissing = complaints.length > 0 && complaints.every((line) => /no such (container|pod)/i.test(line));
  if (outcome.exitCode !== 0 && !onlyMissing) throw toPodmanError(outcome);
  return parseInspections(outcome.stdout);
}

/** When a container's monitor is killed, podman never learns of its end and says "running" for good. */
function seemsLost({ state, pids }: Inspection): boolean {
  return (
    (state === "running" || state === "stopping") && pids.length > 0 && !pids.some((pid) => existsSync(`/proc/${pid}`))
  );
}

/** Podman's inspection, completed with what it does not know or does not say. */
export class Inspector {
  /** Podman 4.3 does not say who stopped a container, and later ones forget it at a reboot until 5.8. */
  readonly #remembersStops: boolean;
  readonly #verdicts = new LRUCache<string, boolean>({ max: 1000 });

  constructor(
    version: string,
    private readonly storage?: StorageWatcher,
  ) {
    const [major = 0, minor = 0] = version.split(".").map((part) => Number.parseInt(part, 10));
    this.#remembersStops = major > 5 || (major === 5 && minor >= 8);
  }

  async inspect(ids: readonly string[]): Promise<Container[]> {
    const completed: Inspection[] = [];
    for (const one of await inspect(ids)) completed.push(await this.#withStopper(await this.#unlessLost(one)));
    this.storage?.learn(completed[0]?.folder);
    return mergePods(completed);
  }

  async #unlessLost(one: Inspection): Promise<Inspection> {
    if (!seemsLost(one)) return one;
    // More likely it has only just ended.
    const [again = one] = await inspect([one.id]);
    if (!seemsLost(again) || again.startedAt !== one.startedAt) return again;
    if (again.policy.name !== "no") return { ...again, state: "broken" };
    return { ...again, state: "exited", exitCode: -1, finishedAt: again.startedAt };
  }

  async #withStopper(one: Inspection): Promise<Inspection> {
    // Podman 5 calls a run that a power cut ended "exited" too.
    const hasEnded = one.state === "exited" && one.finishedAt !== 0;
    if (this.#remembersStops || one.stoppedByUser || !hasEnded || !policyWouldRestart(one)) return one;
    const key = `${one.id} ${one.finishedAt}`;
    const stoppedByUser = this.#verdicts.get(key) ?? (await wasStoppedByUser(one));
    this.#verdicts.set(key, stoppedByUser);
    return { ...one, stoppedByUser };
  }
}
