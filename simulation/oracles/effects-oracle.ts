/** Records which containers really stop and start after one command on a quiet fleet, and holds its plan to that. */

import type { Replies } from "../../functions/api/routes.ts";
import { type FakeContainer, isUp, type PodmanEvent } from "../device/fake-podman.ts";
import type { Gateway } from "../device/gateway.ts";
import type { Simulation } from "../simulation.ts";
import { loops } from "./convergence.ts";
import { findDesired } from "./desired.ts";

type Plan = Replies["query/plan"];

export class EffectsOracle {
  readonly #started = new Set<string>();
  readonly #stopped = new Set<string>();
  /** Workloads that are still on their way to an earlier target, and so were in an earlier plan. */
  readonly #unsettled: Set<string>;

  constructor(
    private readonly sim: Simulation,
    private readonly gateway: Gateway,
  ) {
    const { podman, oracle } = gateway;
    const isSettled = (container: FakeContainer): boolean => oracle.isCurrent(container) && !loops(container.inputs);
    const names = oracle.target?.workloads.map(({ name }) => name) ?? [];
    const hasDependencies = (name: string): boolean =>
      findDesired(oracle.target, name)?.settings.dependsOn !== undefined;
    const isWaiting = (name: string): boolean => hasDependencies(name) && !podman.of(name).some(isUp);
    this.#unsettled = new Set(names.filter((name) => isWaiting(name) || !podman.of(name).every(isSettled)));
    const wasUp = new Set([...podman.containers.values()].filter(isUp));
    podman.listeners.add((event: PodmanEvent, container: FakeContainer) => {
      if (event === "start") this.#started.add(container.workload);
      if (event === "died" && container.stoppedByUser && wasUp.delete(container)) this.#stopped.add(container.workload);
    });
  }

  check({ items }: Plan): void {
    const { name } = this.gateway;
    const { moves = [], drainEffects = [], stops = [] } = items.find(({ device }) => device === name) ?? {};
    const starts = [...moves, ...drainEffects]
      .filter(({ action }) => ["create", "replace", "start", "restart"].includes(action))
      .map(({ workload }) => workload);
    this.#compare("stopped", this.#stopped, stops);
    this.#compare("started", this.#started, starts);
  }

  #compare(verb: string, actual: ReadonlySet<string>, planned: readonly string[]): void {
    for (const workload of [...actual].filter((one) => !this.#unsettled.has(one))) {
      this.sim.count("checked effects");
      if (!planned.includes(workload))
        this.sim.fail("effects", `${workload} ${verb} on ${this.gateway.name}, which the plan did not say`);
    }
  }
}
