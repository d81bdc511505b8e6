import { type DeviceSpec, SpecSections } from "../../core/protocol/spec.ts";
import { Agent } from "../../device-agent/agent.ts";
import type { ClockReading } from "../../device-agent/host/trusted-clock.ts";
import type { JobStates } from "../../device-agent/jobs/job-state.ts";
import {
  type DrainStart,
  type JournalEntries,
  StoredJournal,
  toStoredJournal,
} from "../../device-agent/state/journal.ts";
import { Stored } from "../../device-agent/state/stored.ts";
import type { UpdateRecords } from "../../device-agent/updates/update-record.ts";
import { type HeldWorkloads, nothingHeld } from "../../device-agent/windows/held-workloads.ts";
import type { Broker } from "../cloud/broker.ts";
import { DeviceOracle } from "../oracles/device-oracle.ts";
import { type Process, processNamed } from "../scheduler.ts";
import type { Simulation } from "../simulation.ts";
import { type FakeContainer, FakePodman, fakeVersions } from "./fake-podman.ts";
import { openChannel, type Trust } from "./keys.ts";
import { programOf } from "./programs.ts";
import { remoteEngine } from "./remote-engine.ts";
import { Uplink } from "./uplink.ts";

type FileFormat<T> = { parse(stored: unknown): T; toStored(value: T): unknown };

const plainJson = <T>(): FileFormat<T> => ({ parse: (stored) => stored as T, toStored: (value) => value });
const journalFormat = { parse: (stored: unknown) => StoredJournal.parse(stored), toStored: toStoredJournal };

type Running = { process: Process; agent: Agent; uplink?: Uplink };

/** A simulated machine with its own podman, disk and clock. It runs the real agent, wired as in `drover-agent run`. */
export class Gateway {
  readonly podman: FakePodman;
  readonly oracle: DeviceOracle;
  /** The files of the state directory, except for the identity. */
  readonly disk = new Map<string, string>();
  /** Called whenever a message leaves the gateway over a working link. */
  readonly heardListeners = new Set<() => void>();
  boot: Process & { id: string; at: number; isEnding: boolean };
  running: Running | undefined;
  clockErrorMs = 0;
  offlineUntil = 0;
  /** Until this time every write fails, as when the disk is full and the reserve is used up. */
  diskFullUntil = 0;
  agentVersion = 1;
  /** The running agent has had an answer from the control plane, and so knows the correct time. */
  knowsTime = false;
  #fullAfterNextTargetMs = 0;
  #linkCutBy: FakeContainer | undefined;

  constructor(
    private readonly sim: Simulation,
    private readonly broker: Broker,
    private readonly trust: Trust,
    readonly name: string,
  ) {
    const { scheduler, random } = sim;
    const pause = (min: number, max: number): Promise<void> => scheduler.sleep(random.spread(min || 1, max || 1));
    this.podman = new FakePodman({ now: () => sim.time() + this.clockErrorMs, pause }, random.pick(fakeVersions));
    this.podman.listeners.add((event, { id, workload, hash, inputs, exitCode }) =>
      sim.trace?.(`${event} ${workload}@${hash.slice(0, 4)} ${id} ${event === "died" ? exitCode : inputs.image}`),
    );
    this.podman.listeners.add((event, container) => event === "start" && this.#mayCutLink(container));
    this.oracle = new DeviceOracle(sim, name, this.podman);
    this.boot = this.#powerOn();
  }

  get isCutOff(): boolean {
    return this.#linkCutBy !== undefined && this.podman.containers.has(this.#linkCutBy.id);
  }

  /** The service manager restarts the agent after `downMs`. */
  killAgent(downMs: number): void {
    const { running } = this;
    if (!running) return;
    this.oracle.agentEnded();
    running.process.alive = false;
    running.uplink?.cut();
    this.running = undefined;
    this.knowsTime = false;
    this.sim.scheduler.after(downMs, () => this.#startAgent(), this.boot);
  }

  fillDiskAfterNextTarget(forMs: number): void {
    this.#fullAfterNextTargetMs = forMs;
  }

  cutPower(downMs: number): void {
    if (!this.boot.alive) return;
    this.killAgent(0);
    this.boot.alive = false;
    this.oracle.isShuttingDown = false;
    this.oracle.stops.rebooted(this.boot.isEnding);
    this.podman.losePower();
    const { scheduler } = this.sim;
    const start = (): void => {
      this.boot = this.#powerOn();
    };
    scheduler.after(downMs, start, scheduler.world);
  }

  /** Shuts down as systemd does, by stopping first the agent and then any container that it has left running. */
  async shutDown(downMs: number): Promise<void> {
    const { running, boot, podman } = this;
    const { scheduler } = this.sim;
    if (!running || boot.isEnding) return;
    boot.isEnding = true;
    this.oracle.isShuttingDown = true;
    const stop = (): Promise<void> => {
      running.uplink?.close();
      return running.agent.close();
    };
    await Promise.race([scheduler.call(running.process, 1, stop), scheduler.sleep(90_000)]);
    if (!boot.alive) return;
    this.killAgent(0);
    await scheduler.call(boot, 1, () => Promise.all([...podman.containers.keys()].map((id) => podman.stop(id, 2000))));
    this.cutPower(downMs);
  }

  #mayCutLink(container: FakeContainer): void {
    const { cutsLinkAfterMs } = programOf(container.inputs.image);
    if (!cutsLinkAfterMs) return;
    void this.podman.machine.pause(...cutsLinkAfterMs).then(() => {
      if (!this.podman.containers.has(container.id)) return;
      this.sim.trace?.(`${container.workload} cuts the link`);
      this.#linkCutBy = container;
      this.running?.uplink?.cut();
    });
  }

  #powerOn(): Gateway["boot"] {
    const { scheduler, random } = this.sim;
    const name = `${this.name} podman${this.podman.version}`;
    const boot = { ...processNamed(name), id: random.hex(8), at: scheduler.now, isEnding: false };
    scheduler.after(100, () => this.#startAgent(), boot);
    return boot;
  }

  #mayDie(when: string): Promise<never> | undefined {
    // An agent that dies during a shutdown is not restarted. The manual states this limitation.
    if (this.boot.isEnding || !this.sim.strikes("agentDies")) return undefined;
    this.sim.trace?.(`dies ${when}`);
    return new Promise(() => this.killAgent(this.sim.random.spread(100, 20_000)));
  }

  #open<T>(file: string, fallback: T, format: FileFormat<T>, onWritten?: (value: T) => void): Stored<T> {
    const { scheduler, random } = this.sim;
    const stored = this.disk.get(file);
    return new Stored<T>(stored === undefined ? fallback : format.parse(JSON.parse(stored)), async (value) => {
      const text = JSON.stringify(format.toStored(value));
      await scheduler.sleep(random.between(2, 40));
      await this.#mayDie(`before it has written its ${file}`);
      const isFull = scheduler.now < this.diskFullUntil;
      if (isFull) this.oracle.stops.writeFailed();
      if (isFull) throw Object.assign(new Error("ENOSPC: no space left on device"), { code: "ENOSPC" });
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
    const target = this.#open<DeviceSpec | null>(
      "target",
      null,
      plainJson(),
      (value) => value && oracle.accepted(value),
    );
    const getSecret = (version: string): string | undefined =>
      target.value?.secrets?.[version] ?? agent.findRetainedSecret(version);
    const agent: Agent = new Agent({
      device: name,
      engine: remoteEngine(sim, { podman, boot, witness: oracle, getSecret, mayDie: (when) => this.#mayDie(when) }),
      journal: this.#open<JournalEntries>("journal", {}, journalFormat),
      drainStart: this.#open<DrainStart>("drain", null, plainJson()),
      updates: this.#open<UpdateRecords>("updates", [], plainJson()),
      timing: {
        held: this.#open<HeldWorkloads>("held", nothingHeld, plainJson()),
        jobs: this.#open<JobStates>("jobs", {}, plainJson()),
        clock: this.#open<ClockReading>("clock", null, plainJson()),
      },
      host: {
        boot: boot.id,
        now: podman.machine.now,
        monotonicMs: () => scheduler.now,
        uptimeMs: () => scheduler.now - boot.at,
        isShuttingDown: async () => boot.isEnding,
      },
      // The limits are low, so that even a few workloads have to queue for slots.
      concurrency: { start: sim.random.pick([1, 1, 4]), stop: sim.random.pick([1, 16]) },
      facts: { "drover.agent": `1.${this.agentVersion}`, "drover.timezone": "UTC" },
      machine: name,
      storeSpec: (spec) => target.commit({ ...spec, ...SpecSections.parse(spec) }),
      hostConditions: () => [],
      onChange() {},
      onAcknowledged: () => (this.knowsTime = true),
      log: (message) => sim.trace?.(message),
    });
    const running: Running = { process: processNamed(`${name} agent`), agent };
    this.running = running;
    const run = async (): Promise<void> => {
      sim.trace?.("starts");
      if (target.value) await Promise.race([agent.resume(target.value), scheduler.sleep(5000)]);
      // If the clock is wrong by years, the broker's certificate appears invalid.
      const canConnect = (): boolean =>
        !boot.isEnding && !this.isCutOff && scheduler.now >= this.offlineUntil && Math.abs(this.clockErrorMs) < 1e11;
      const onSend = (payload: string, isCarried: boolean): void => {
        oracle.sent(JSON.parse(payload));
        if (isCarried) for (const listener of this.heardListeners) listener();
      };
      running.uplink = new Uplink(
        sim,
        this.broker,
        { name, canConnect, onSend },
        running.process,
        openChannel(sim, name, this.trust, agent),
      );
    };
    scheduler.after(0, run, running.process);
  }
}
