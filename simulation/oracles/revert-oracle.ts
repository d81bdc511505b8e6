import type { DeviceSpec } from "../../core/protocol/spec.ts";
import type { FakeContainer, FakePodman } from "../device/fake-podman.ts";
import type { Simulation } from "../simulation.ts";
import { findDesired } from "./desired.ts";

/** `images` are those that the gateway had containers of before the update arrived. */
type Update = { id: number; dueAt: number; images: ReadonlySet<string> };

/** Knows when `confirmWithin` allows a gateway to leave its target, and what it may then go back to. */
export class RevertOracle {
  hasEverReverted = false;
  readonly #images = new Set<string>();
  #target: DeviceSpec | undefined;
  #update: Update | undefined;
  /** The agent may still be carrying out a revert when its next target arrives. */
  #ended: { update: Update | undefined; at: number } | undefined;

  constructor(
    private readonly sim: Simulation,
    private readonly podman: FakePodman,
    private readonly decisionMs: number,
  ) {
    podman.listeners.add((event, container) => {
      if (event !== "create") return;
      this.#images.add(container.inputs.image);
      if (!this.#isReverted(container)) return;
      this.hasEverReverted = true;
      sim.count("reverts");
    });
  }

  get hasReverted(): boolean {
    return this.hasEverReverted && [...this.podman.containers.values()].some((one) => this.#isReverted(one));
  }

  targetChanged(target: DeviceSpec): void {
    const { now } = this.sim.scheduler;
    const [update] = target.updates ?? [];
    this.#target = target;
    if (update?.id === this.#update?.id) return;
    this.#ended = { update: this.#update, at: now };
    this.#update = update && { id: update.id, dueAt: now + update.withinMs, images: new Set(this.#images) };
  }

  mayRevertTo(image: string): boolean {
    return this.#overdue().some(({ images }) => images.has(image));
  }

  /** A revert replaces the update's container, which is the only one that is newer than the update. */
  mayRevertFrom(image: string): boolean {
    return this.#overdue().some(({ images }) => !images.has(image));
  }

  #overdue(): Update[] {
    const { now } = this.sim.scheduler;
    const recent = this.#ended && now - this.#ended.at <= this.decisionMs ? this.#ended.update : undefined;
    return [this.#update, recent].flatMap((update) => (update && now >= update.dueAt ? update : []));
  }

  #isReverted({ workload, inputs }: FakeContainer): boolean {
    return inputs.image !== findDesired(this.#target, workload)?.inputs.image && this.mayRevertTo(inputs.image);
  }
}
