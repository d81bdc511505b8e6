import type { Change } from "../core/catalog/change.ts";
import type { ChangeRequest } from "../core/change/change-request.ts";
import { readDevice } from "../functions/store/devices.ts";
import { readPositions } from "../functions/store/fleet.ts";
import { randomApply, randomChangeRequest, secretName } from "./actions/change-requests.ts";
import { causeIncident, incidents } from "./actions/incidents.ts";
import { type Command, createClient, runCommand } from "./actions/operator.ts";
import { sequences } from "./actions/sequences.ts";
import { Cloud } from "./cloud/cloud.ts";
import type { Backup } from "./cloud/fake-dynamodb.ts";
import { Gateway } from "./device/gateway.ts";
import { epilogues } from "./epilogues.ts";
import { findProblem, type Problem } from "./oracles/convergence.ts";
import { compareWithModel, emptyModel, type Model, recordChange } from "./oracles/model.ts";
import { PlanOracle } from "./oracles/plan-oracle.ts";
import { checkOutcome, findNeedlessWait } from "./oracles/wait-oracle.ts";
import type { Simulation } from "./simulation.ts";

/**
 * This allows for several SQS redeliveries, and for the agent's backoff after the few failures that a run can cause.
 */
const convergenceMs = 30 * 60_000;

/** One run: it sets up a small fleet, injects actions and faults for a few minutes, and then waits for convergence. */
export class Scenario {
  readonly #cloud: Cloud;
  readonly #gateways: Gateway[];
  readonly #plans: PlanOracle;
  readonly #commands = new Set<Command>();
  readonly #allCommands: Command[] = [];
  readonly #changes: Change[] = [];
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
    await this.#command(randomApply(random, this.#model), false);
    sim.faultsDisabled = false;
    for (let actions = random.between(8, 24); actions > 0; actions--) {
      await scheduler.sleep(random.spread(20, 30_000));
      this.#performAction();
      await this.#checkPlans();
    }
    await this.#endFaults();
    await this.#converge();
    await this.#epilogue();
  }

  #performAction(): void {
    const { sim } = this;
    const { random } = sim;
    const gateway = random.pick(this.#gateways);
    const action = random.weighted({
      command: 26,
      ...incidents,
      deleteWhileQueued: 1,
      restartOnFullDisk: 1.5,
      backUp: 1,
      restore: this.#backup ? 2 : 0,
    });
    sim.count(`action ${action}`);
    if (action === "command")
      void this.#command(randomChangeRequest(random, this.#model, gateway.name), random.chance(0.4));
    else if (action === "deleteWhileQueued" || action === "restartOnFullDisk")
      void sequences[action]({ sim, gateway, command: (request) => this.#command(request, false) });
    else if (action === "backUp")
      this.#backup = { table: this.#cloud.table.backup(), model: structuredClone(this.#model) };
    else if (action === "restore") this.#restore();
    else causeIncident(sim, gateway, action);
  }

  #restore(): void {
    if (!this.#backup) return;
    this.sim.trace?.("the table is restored from its backup");
    this.#cloud.restore(this.#backup.table);
    this.#model = structuredClone(this.#backup.model);
    this.#restoredAt = this.sim.scheduler.now;
    this.#plans.restored();
    // The restore may have erased the changes that these commands wait for, so the operator abandons them.
    for (const command of this.#commands) command.process.alive = false;
    this.#commands.clear();
  }

  async #command(request: ChangeRequest, wait: boolean): Promise<void> {
    const { sim } = this;
    const [command, ended] = runCommand(sim, this.#cloud, request, wait);
    this.#commands.add(command);
    this.#allCommands.push(command);
    await ended;
    this.#commands.delete(command);
    // Outcomes cannot be checked after a restore, as the table holds stale statuses until each device reports again.
    if (this.#restoredAt < 0) checkOutcome(sim, command, this.#gateways, this.#changes);
  }

  #committed(change: Change): void {
    const command = this.#allCommands.find(({ ids }) => ids.has(change.id));
    this.sim.trace?.(`commits change ${change.number}, ${command?.request.type ?? `by ${change.by}`}`);
    if (this.#model.committed.has(change.id)) this.sim.fail("targets", `change ${change.number} was committed before`);
    this.#changes.push(change);
    recordChange(this.#model, change, command?.request);
    this.#plans.committed(change.number, command?.plan);
  }

  #checkPlans(): Promise<void> {
    return this.#plans.check(this.#cloud.direct.services.store);
  }

  async #endFaults(): Promise<void> {
    const { sim } = this;
    sim.trace?.("faults end");
    sim.faultsDisabled = true;
    for (const gateway of this.#gateways) gateway.clockErrorMs = 0;
    // The documented restore procedure ends with `drover resync`.
    if (this.#restoredAt >= 0) await createClient(sim, this.#cloud).all("resync", {});
  }

  async #epilogue(): Promise<void> {
    const { sim } = this;
    const gateway = sim.random.pick(this.#gateways);
    if (!this.#cloud.broker.isConnected(gateway.name) || !gateway.running?.uplink?.isConnected) return;
    const [name, epilogue] = sim.random.pick(Object.entries(epilogues));
    sim.count(`action ${name}`);
    sim.trace?.(`${gateway.name}: ${name}`);
    await epilogue({ sim, cloud: this.#cloud, gateway, converge: () => this.#converge() });
  }

  async #findProblem(): Promise<Problem | undefined> {
    const { store } = this.#cloud.direct.services;
    const { head, cursors } = await readPositions(store);
    if (Math.min(...cursors) < head.change.number) return ["convergence", "a shard is behind"];
    let someWorkloadWaits = false;
    for (const gateway of this.#gateways) {
      if (this.#cloud.broker.revoked.has(gateway.name)) continue;
      const record = await readDevice(store, gateway.name);
      const wrong = compareWithModel(this.#model, gateway.name, record.target);
      if (wrong) return ["targets", `the target of ${gateway.name} ${wrong}`];
      const problem = findProblem(gateway, record);
      if (problem) return problem;
      someWorkloadWaits ||= record.status.report?.workloads.some(({ state }) => state === "waiting") ?? false;
    }
    const waiting = [...this.#commands].map((command) => findNeedlessWait(command, someWorkloadWaits)).find(Boolean);
    return waiting ? ["waits", waiting] : undefined;
  }

  async #converge(): Promise<void> {
    const { scheduler } = this.sim;
    const began = scheduler.now;
    // Two checks in a row must pass, so that a pause between two operations is not mistaken for convergence.
    for (let passes = 0; passes < 2; ) {
      await scheduler.sleep(10_000 + (scheduler.now - began) / 10);
      await this.#checkPlans();
      const problem = await this.#findProblem();
      passes = problem ? 0 : passes + 1;
      if (problem && scheduler.now - began > convergenceMs) return this.sim.fail(...problem);
    }
  }
}
