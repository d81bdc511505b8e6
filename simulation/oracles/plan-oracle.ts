import type { Replies } from "../../core/api/schemas.ts";
import type { TargetMessage } from "../../core/protocol/messages.ts";
import type { WorkloadChange } from "../../core/target/diff.ts";
import { sameValue } from "../../core/util/digest.ts";
import { readDevice } from "../../functions/store/devices.ts";
import { readPositions } from "../../functions/store/fleet.ts";
import type { Store } from "../../functions/store/store.ts";
import type { Simulation } from "../simulation.ts";
import { wantedOf } from "./wanted.ts";

type Plan = Replies["query/plan"];

const described = (moves: readonly WorkloadChange[]): string =>
  moves.map(({ action, workload, fields }) => `${action} ${workload} (${fields})`).join(", ") || "nothing";

/**
 * Holds a plan to the moves that its change leads to, and those to what devices are sent. The device's oracle closes
 * the chain: no container moves unless what was sent has changed.
 */
export class PlanOracle {
  #plans: Plan[] = [];
  #steps: { device: string; before: TargetMessage; after: TargetMessage }[] = [];
  readonly #lastSent = new Map<string, TargetMessage>();

  constructor(
    private readonly sim: Simulation,
    private readonly devices: readonly string[],
  ) {}

  /** A plan speaks only for the catalog that it was made against, and a rollout spreads its moves over many changes. */
  committed(change: number, plan: Plan | undefined): void {
    if (plan?.head === change - 1 && plan.staged.length === 0) this.#plans.push(plan);
  }

  sent(device: string, after: TargetMessage): void {
    const before = this.#lastSent.get(device);
    if (before && before.revision >= after.revision) return;
    this.#lastSent.set(device, after);
    if (before) this.#steps.push({ device, before, after });
  }

  restored(): void {
    [this.#plans, this.#steps] = [[], []];
    this.#lastSent.clear();
  }

  async check(store: Store): Promise<void> {
    if (this.#plans.length + this.#steps.length === 0) return;
    const folded = Math.min(...(await readPositions(store)).cursors);
    const due = this.#plans.filter(({ head }) => head < folded);
    const steps = this.#steps.splice(0);
    this.#plans = this.#plans.filter(({ head }) => head >= folded);
    for (const device of this.devices) {
      const { target, device: record } = await readDevice(store, device);
      if (record.phase === "deleted") continue;
      for (const { head, items } of due) {
        const planned = described(items.find((item) => item.device === device)?.moves ?? []);
        const made = described(target.moves.filter(({ change }) => change === head + 1));
        this.sim.count("checked plans");
        if (planned !== made)
          this.sim.fail("plans", `change ${head + 1} on ${device}: planned ${planned}, made ${made}`);
      }
      for (const { before, after } of steps.filter((step) => step.device === device)) {
        const logged = target.moves.filter(({ revision }) => revision > before.revision && revision <= after.revision);
        const unlogged = [...before.workloads, ...after.workloads].find(
          ({ name }) =>
            !sameValue(wantedOf(before, name)?.inputs, wantedOf(after, name)?.inputs) &&
            !logged.some(({ workload, action }) => workload === name && action !== "update"),
        );
        if (unlogged)
          this.sim.fail("plans", `revision ${after.revision} of ${device} moves ${unlogged.name} unannounced`);
      }
    }
  }
}
