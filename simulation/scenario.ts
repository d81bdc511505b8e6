import type { Change } from "../core/catalog/change.ts";
import type { ChangeRequest } from "../core/change/change-request.ts";
import { readDevice } from "../functions/store/devices.ts";
import { readPositions } from "../functions/store/fleet.ts";
import { applying, randomChangeRequest, secretName } from "./acts/change-requests.ts";
import { episodes } from "./acts/episodes.ts";
import { befall, mishaps } from "./acts/mishaps.ts";
import { type Command, clientOf, runCommand } from "./acts/operator.ts";
import { Cloud } from "./cloud/cloud.ts";
import type { Backup } from "./cloud/fake-dynamodb.ts";
import { Gateway } from "./device/gateway.ts";
import { epilogues } from "./epilogues.ts";
import { type Unsettled, unsettled } from "./oracles/convergence.ts";
import { departure, emptyModel, type Model, record } from "./oracles/model.ts";
import { PlanOracle } from "./oracles/plan-oracle.ts";
import { checkOutcome, needlessWait } from "./oracles/wait-oracle.ts";
import type { Simulation } from "./simulation.ts";

/** A queue tries a failed message again after three minutes, and back-offs after so few failures are shorter. */
const convergenceMs = 30 * 60_000;

/** One run: a small fleet is set up, has a few bad minutes, and is then left in peace to converge. */
export class Scenario {
  readonly #cloud: Cloud;
  readonly #gateways: Gateway[];
  readonly #plans: PlanOracle;
  readonly #commands = new Set<Command>();
  readonly #asked: Command[] = [];
  #model = emptyModel();
  #backup: { table: Backup; model: Model } | undefined;
  #restoredAt = -1;

  constructor(private readonly sim: Simulation) {
    const names = ["gw-1", "gw-2", "gw-3"].slice(0, sim.random.pick([1, 1, 2, 2, 3]));
    this.#plans = new PlanOracle(sim, names);
    this.#cloud = new Cloud(sim, {
      onCommit: (change) => this.#committed(change),
      onPublish: (device, payload) => {
        const message = JSON.parse(payload);
        if (message.type === "target" && this.#restoredAt < 0) this.#plans.sent(device, message);
      },
    });
    this.#gateways = names.map((name) => new Gateway(sim, this.#cloud.broker, name));
  }

  async run(): Promise<void> {
    const { sim } = this;
    const { random, scheduler } = sim;
    for (const { name } of this.#gateways) await this.#cloud.enroll(name);
    await this.#command({ type: "set-secret", name: secretName }, false);
    await this.#command(applying(random, this.#model), false);
    sim.calm = false;
    for (let acts = random.between(8, 24); acts > 0; acts--) {
      await scheduler.sleep(random.spread(20, 30_000));
      this.#act();
      await this.#checkPlans();
    }
    await this.#calmDown();
    await this.#converge();
    await this.#epilogue();
  }

  #act(): void {
    const { sim } = this;
    const { random } = sim;
    const gateway = random.pick(this.#gateways);
    const act = random.weighted({
      command: 26,
      ...mishaps,
      secondThoughts: 1,
      restartOnFullDisk: 1.5,
      backUp: 1,
      restore: this.#backup ? 2 : 0,
    });
    sim.count(`act ${act}`);
    if (act === "command")
      void this.#command(randomChangeRequest(random, this.#model, gateway.name), random.chance(0.4));
    else if (act === "secondThoughts" || act === "restartOnFullDisk")
      void episodes[act]({ sim, gateway, command: (proposal) => this.#command(proposal, false) });
    else if (act === "backUp")
      this.#backup = { table: this.#cloud.table.backup(), model: structuredClone(this.#model) };
    else if (act === "restore") this.#restore();
    else befall(sim, gateway, act);
  }

  #restore(): void {
    if (!this.#backup) return;
    this.sim.trace?.("the table is restored from its backup");
    this.#cloud.restore(this.#backup.table);
    this.#model = structuredClone(this.#backup.model);
    this.#restoredAt = this.sim.scheduler.now;
    this.#plans.restored();
    // Their changes may be no more, and nobody waits through a restore.
    for (const command of this.#commands) command.process.alive = false;
    this.#commands.clear();
  }

  async #command(proposal: ChangeRequest, wait: boolean): Promise<void> {
    const { sim } = this;
    const [command, ended] = runCommand(sim, this.#cloud, proposal, wait);
    this.#commands.add(command);
    this.#asked.push(command);
    await ended;
    this.#commands.delete(command);
    // Until a device next reports, a restored table says what was true when it was backed up.
    if (this.#restoredAt < 0) checkOutcome(sim, command, this.#gateways);
  }

  #committed(change: Change): void {
    const command = this.#asked.find(({ ids }) => ids.has(change.id));
    this.sim.trace?.(`commits change ${change.number}, ${command?.proposal.type ?? `by ${change.by}`}`);
    if (this.#model.committed.has(change.id)) this.sim.fail("targets", `change ${change.number} was committed before`);
    record(this.#model, change, command?.proposal);
    this.#plans.committed(change.number, command?.plan);
  }

  #checkPlans(): Promise<void> {
    return this.#plans.check(this.#cloud.direct.services.store);
  }

  async #calmDown(): Promise<void> {
    const { sim } = this;
    sim.trace?.("faults end");
    sim.calm = true;
    for (const gateway of this.#gateways) gateway.clockErrorMs = 0;
    // The last step of a restore, as the manual has it.
    if (this.#restoredAt >= 0) await clientOf(sim, this.#cloud).all("resync", {});
  }

  async #epilogue(): Promise<void> {
    const { sim } = this;
    const gateway = sim.random.pick(this.#gateways);
    if (!this.#cloud.broker.isConnected(gateway.name) || !gateway.running?.uplink?.isConnected) return;
    const [name, epilogue] = sim.random.pick(Object.entries(epilogues));
    sim.count(`act ${name}`);
    sim.trace?.(`${gateway.name}: ${name}`);
    await epilogue({ sim, cloud: this.#cloud, gateway, converge: () => this.#converge() });
  }

  async #unsettled(): Promise<Unsettled | undefined> {
    const { store } = this.#cloud.direct.services;
    const { head, cursors } = await readPositions(store);
    if (Math.min(...cursors) < head.change.number) return ["convergence", "a shard is behind"];
    let someWorkloadWaits = false;
    for (const gateway of this.#gateways) {
      if (this.#cloud.broker.revoked.has(gateway.name)) continue;
      const record = await readDevice(store, gateway.name);
      const wrong = departure(this.#model, gateway.name, record.target);
      if (wrong) return ["targets", `the target of ${gateway.name} ${wrong}`];
      const problem = unsettled(gateway, record);
      if (problem) return problem;
      someWorkloadWaits ||= record.status.report?.workloads.some(({ state }) => state === "waiting") ?? false;
    }
    const waiting = [...this.#commands].map((command) => needlessWait(command, someWorkloadWaits)).find(Boolean);
    return waiting ? ["waits", waiting] : undefined;
  }

  async #converge(): Promise<void> {
    const { scheduler } = this.sim;
    const began = scheduler.now;
    // Twice in a row, so that it is no moment between two moves.
    for (let calmLooks = 0; calmLooks < 2; ) {
      await scheduler.sleep(10_000 + (scheduler.now - began) / 10);
      await this.#checkPlans();
      const problem = await this.#unsettled();
      calmLooks = problem ? 0 : calmLooks + 1;
      if (problem && scheduler.now - began > convergenceMs) return this.sim.fail(...problem);
    }
  }
}
