import type { TargetMessage } from "../../core/protocol/messages.ts";
import { Agent } from "../../device-agent/agent.ts";
import type { DrainStart, Entries } from "../../device-agent/state/journal.ts";
import { Stored } from "../../device-agent/state/stored.ts";
import type { Broker } from "../cloud/broker.ts";
import { DeviceOracle } from "../oracles/device-oracle.ts";
import { type Process, processNamed } from "../scheduler.ts";
import type { Simulation } from "../simulation.ts";
import { FakePodman, fakeVersions } from "./fake-podman.ts";
import { remoteEngine } from "./remote-engine.ts";
import { Uplink } from "./uplink.ts";

type Running = { process: Process; agent: Agent; uplink?: Uplink };

/** A machine with its podman, its disk and its clock, and the real agent wired as `drover-agent run` wires it. */
export class Gateway {
  readonly podman: FakePodman;
  readonly oracle: DeviceOracle;
  /** The files of the state directory, but for the identity. */
  readonly disk = new Map<string, string>();
  boot: Process & { id: string; at: number; isEnding: boolean };
  running: Running | undefined;
  clockErrorMs = 0;
  offlineUntil = 0;
  /** Until then no write succeeds, as when the reserve is used up too. */
  diskFullUntil = 0;
  agentVersion = 1;
  #isJournalBehind = false;
  #fullAfterNextTargetMs = 0;
  #seenDown = new Set<string>();

  constructor(
    private readonly sim: Simulation,
    private readonly broker: Broker,
    readonly name: string,
  ) {
    const { scheduler, random } = sim;
    const pause = (least: number, most: number): Promise<void> => scheduler.sleep(random.spread(least || 1, most || 1));
    this.podman = new FakePodman({ now: () => sim.time() + this.clockErrorMs, pause }, random.pick(fakeVersions));
    this.podman.listeners.add((event, { id, workload, hash, inputs, exitCode }) =>
      sim.trace?.(`${event} ${workload}@${hash.slice(0, 4)} ${id} ${event === "died" ? exitCode : inputs.image}`),
    );
    this.oracle = new DeviceOracle(sim, name, this.podman);
    this.boot = this.#powerOn();
  }

  /** Its service manager starts it again. */
  killAgent(downMs: number): void {
    const { running } = this;
    if (!running) return;
    this.oracle.agentEnded();
    running.process.alive = false;
    running.uplink?.cut();
    this.running = undefined;
    this.sim.scheduler.after(downMs, () => this.#startAgent(), this.boot);
  }

  fillDiskAfterNextTarget(forMs: number): void {
    this.#fullAfterNextTargetMs = forMs;
  }

  cutPower(downMs: number): void {
    if (!this.boot.alive) return;
    this.killAgent(0);
    this.boot.alive = false;
    // Until it has a target again, an agent that has lost its state keeps no record of anything.
    // Nor does one that could not write, not even to its reserve, leave any record of this boot's end.
    if (!this.disk.has("journal") || this.#isJournalBehind) this.oracle.stops.stateLost();
    this.oracle.stops.rebooted((workload) => this.boot.isEnding && !this.#seenDown.has(workload));
    this.podman.losePower();
    const { scheduler } = this.sim;
    const start = (): void => {
      this.boot = this.#powerOn();
    };
    scheduler.after(downMs, start, scheduler.world);
  }

  /** As systemd does it: the agent is told to end, and then the containers are. */
  async shutDown(downMs: number): Promise<void> {
    const { running, boot, podman } = this;
    const { scheduler } = this.sim;
    if (!running || boot.isEnding) return;
    boot.isEnding = true;
    const down = running.agent
      .reportedState()
      .workloads.filter(({ state }) => /^(stopped|succeeded|failed)$/.test(state));
    this.#seenDown = new Set(down.map(({ name }) => name));
    await Promise.race([scheduler.call(running.process, 1, () => running.agent.close()), scheduler.sleep(5000)]);
    if (!boot.alive) return;
    this.killAgent(0);
    await scheduler.call(boot, 1, () => Promise.all([...podman.containers.keys()].map((id) => podman.stop(id, 2000))));
    this.cutPower(downMs);
  }

  #powerOn(): Gateway["boot"] {
    const { scheduler, random } = this.sim;
    const name = `${this.name} podman${this.podman.version}`;
    const boot = { ...processNamed(name), id: random.hex(8), at: scheduler.now, isEnding: false };
    scheduler.after(100, () => this.#startAgent(), boot);
    return boot;
  }

  #mayDie(when: string): Promise<never> | undefined {
    // While the device shuts down, an agent that dies is not started again, which is a limit that the manual states.
    if (this.boot.isEnding || !this.sim.strikes("agentDies")) return undefined;
    this.sim.trace?.(`dies ${when}`);
    return new Promise(() => this.killAgent(this.sim.random.spread(100, 20_000)));
  }

  #open<T>(file: string, fallback: T, onWritten?: (value: T) => void): Stored<T> {
    const { scheduler, random } = this.sim;
    const stored = this.disk.get(file);
    return new Stored<T>(stored === undefined ? fallback : JSON.parse(stored), async (value) => {
      const text = JSON.stringify(value);
      await scheduler.sleep(random.between(2, 40));
      await this.#mayDie(`before it has written its ${file}`);
      const isFull = scheduler.now < this.diskFullUntil;
      if (file === "journal") this.#isJournalBehind = isFull;
      if (isFull) throw new Error("ENOSPC: no space left on device");
      this.disk.set(file, text);
      if (file === "target") {
        this.diskFullUntil = scheduler.now + this.#fullAfterNextTargetMs;
        this.#fullAfterNextTargetMs = 0;
      }
      onWritten?.(value);
      await this.#mayDie(`after it has written its ${file}`);
    });
  }

  #startAgent(): void {
    const { sim, boot, podman, oracle, name } = this;
    const { scheduler } = sim;
    if (boot.isEnding) return;
    const target = this.#open<TargetMessage | null>("target", null, (value) => value && oracle.accepted(value));
    const secretOf = (version: string): string | undefined => target.value?.secrets?.[version];
    const agent = new Agent({
      device: name,
      engine: remoteEngine(sim, { podman, boot, witness: oracle, secretOf, mayDie: (when) => this.#mayDie(when) }),
      journal: this.#open<Entries>("journal", {}, (entries) => oracle.stops.journalWritten(entries)),
      drainStart: this.#open<DrainStart>("drain", null),
      host: {
        boot: boot.id,
        now: podman.machine.now,
        uptimeMs: () => scheduler.now - boot.at,
        isShuttingDown: async () => boot.isEnding,
      },
      // Few, so that the operations of a few workloads have to queue.
      concurrency: { start: sim.random.pick([1, 1, 4]), stop: sim.random.pick([1, 16]) },
      facts: { "drover.agent": `1.${this.agentVersion}` },
      machine: name,
      storeTarget: (value) => target.commit(value),
      problems: () => [],
      onChange() {},
      log: (message) => sim.trace?.(message),
    });
    const running: Running = { process: processNamed(`${name} agent`), agent };
    this.running = running;
    const run = async (): Promise<void> => {
      sim.trace?.("starts");
      setInterval(() => oracle.glance(agent.reportedState()), 5000);
      if (target.value) await Promise.race([agent.resume(target.value), scheduler.sleep(5000)]);
      // With a clock that is years out, the broker's certificate does not seem valid.
      const canConnect = (): boolean => scheduler.now >= this.offlineUntil && Math.abs(this.clockErrorMs) < 1e11;
      const onSend = (payload: string): void => oracle.sent(JSON.parse(payload));
      running.uplink = new Uplink(sim, this.broker, { name, canConnect, onSend }, running.process, agent);
    };
    scheduler.after(0, run, running.process);
  }
}
