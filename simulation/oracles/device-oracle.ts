import { isJob } from "../../core/documents/workload/policies.ts";
import type { DeviceMessage, TargetMessage } from "../../core/protocol/messages.ts";
import { sameValue } from "../../core/util/digest.ts";
import type { ReportedState } from "../../device-agent/cloud/status-reporter.ts";
import { outgoingSuffix } from "../../device-agent/workloads/container.ts";
import type { Operation } from "../../device-agent/workloads/planner/types.ts";
import { type FakeContainer, type FakePodman, isUp, type PodmanEvent } from "../device/fake-podman.ts";
import { programOf } from "../device/programs.ts";
import type { EngineWitness } from "../device/remote-engine.ts";
import type { Simulation } from "../simulation.ts";
import { StopOracle } from "./stop-oracle.ts";
import { wantedOf } from "./wanted.ts";

/** A step that was decided just before a target arrived may still be taken, once the journal has been written. */
const decisionMs = 250;
const isAtRest = ["running", "succeeded", "failed", "stopped"];

/** Judges each thing that an agent asks of podman by the targets that it holds, and not by what the planner thinks. */
export class DeviceOracle implements EngineWitness {
  readonly stops: StopOracle;
  readonly #targets: { target: TargetMessage; at: number }[] = [];
  readonly #underWay = new Set<string>();
  /** For each workload, how many of the targets had come when its container was last started or made. */
  readonly #seenAtStart = new Map<string, number>();
  readonly #lastEmpty = new Map<string, number>();
  readonly #everRan = new Set<string>();
  #lastWithoutJob = 0;

  constructor(
    private readonly sim: Simulation,
    private readonly device: string,
    private readonly podman: FakePodman,
  ) {
    this.stops = new StopOracle(sim, podman);
    podman.listeners.add((event, container) => this.#happened(event, container));
  }

  get target(): TargetMessage | undefined {
    return this.#targets.at(-1)?.target;
  }

  hasRun(workload: string, image: string): boolean {
    return this.#everRan.has(`${workload} ${image}`);
  }

  isCurrent({ workload, inputs }: FakeContainer): boolean {
    return !this.#underWay.has(workload) && sameValue(wantedOf(this.target, workload)?.inputs, inputs);
  }

  wasEmptySince(workload: string, since: number): boolean {
    return this.podman.of(workload).length === 0 || (this.#lastEmpty.get(workload) ?? -1) >= since;
  }

  wasWithoutJobSince(since: number): boolean {
    return !this.#runsJob() || this.#lastWithoutJob >= since;
  }

  accepted(target: TargetMessage): void {
    if (!this.#runsJob()) this.#lastWithoutJob = this.sim.scheduler.now;
    this.stops.targetChanged(this.target, target);
    this.#targets.push({ target, at: this.sim.scheduler.now });
  }

  /** From time to time, with what the agent would report. */
  glance({ revision, workloads }: ReportedState): void {
    const last = this.#targets.at(-1);
    if (last?.target.revision !== revision || last.target.drain || this.sim.scheduler.now - last.at < 2000) return;
    for (const { name, state } of workloads) if (isAtRest.includes(state)) this.stops.settled(name);
  }

  sent(message: DeviceMessage): void {
    if (message.type !== "report" || message.revision === 0) return;
    if (!this.#targets.some(({ target }) => target.revision === message.revision && target.digest === message.digest))
      this.sim.fail("storage", `${this.device} acknowledged revision ${message.revision}, which it has not stored`);
  }

  agentEnded(): void {
    this.#underWay.clear();
  }

  began(workload: string, operation: Operation): () => void {
    const what = `${operation.type} of ${workload} on ${this.device}`;
    this.sim.trace?.(`begins ${operation.type} of ${workload}`);
    this.sim.count("checked operations");
    if (this.#underWay.has(workload)) this.sim.fail("order", `${what} began before the last operation had ended`);
    this.#underWay.add(workload);
    if ("spec" in operation) this.#checkBringUp(workload, operation, what);
    else if (operation.type !== "cleanup" && operation.type !== "rename")
      this.#checkTakeDown(workload, operation.container.id, what);
    const ended = this.stops.agentActs(workload, operation.type);
    return () => {
      this.#underWay.delete(workload);
      ended();
    };
  }

  #inForce(): TargetMessage[] {
    const since = this.sim.scheduler.now - decisionMs;
    return this.#targets
      .filter((_, index) => (this.#targets[index + 1]?.at ?? Number.POSITIVE_INFINITY) > since)
      .map(({ target }) => target);
  }

  #checkBringUp(workload: string, operation: Extract<Operation, { spec: unknown }>, what: string): void {
    const { sim } = this;
    const targets = this.#inForce();
    const isNew = operation.type !== "start";
    const inputs = isNew ? operation.spec.inputs : this.podman.containers.get(operation.container.id)?.inputs;
    if (!inputs) return;
    const asking = targets.filter((target) => sameValue(wantedOf(target, workload)?.inputs, inputs));
    if (isNew && asking.length === 0) sim.fail("order", `${what}, which its target does not ask for`);
    if (isNew && asking.every(({ drain }) => drain)) sim.fail("drains", `${what} while it drains`);
    if (operation.type === "create") return;
    if (targets.every((target) => wantedOf(target, workload)?.order?.stopped))
      sim.fail("stops", `${what}, which "drover stop" has stopped`);
    const rest = this.stops.of(workload);
    if (rest?.isCertain) sim.fail("stops", `${what}, which ${rest.why}`);
  }

  #checkTakeDown(workload: string, id: string, what: string): void {
    const container = this.podman.containers.get(id);
    if (container?.state !== "running") return;
    const program = programOf(container.inputs.image);
    // The agent restarts what is unhealthy, and pauses what keeps crashing.
    if (program.sick || container.restartCount > 0 || (program.runsMs && container.inputs.restart !== "no")) return;
    if (this.podman.of(workload).length > 1 || container.name.endsWith(outgoingSuffix)) return;

    const firstSeen = Math.min(this.#seenAtStart.get(workload) ?? 1, this.#targets.length - this.#inForce().length + 1);
    const since = this.#targets.slice(Math.max(firstSeen - 1, 0)).map(({ target }) => target);
    const wanted = since.map((target) => wantedOf(target, workload));
    const isChanged = wanted.some((own) => !sameValue(own?.inputs, container.inputs));
    const isOrdered = wanted.some((own) => own?.order?.stopped) || this.stops.owesAction(workload);
    const isAwaited = wanted.every((own) => isJob(own?.settings.drain));
    const isDrained = since.some(
      ({ drain }, index) => drain && wanted[index]?.settings.drain !== "keep" && (drain.force || !isAwaited),
    );
    if (isChanged || isOrdered || isDrained) return;
    const isDraining = since.some(({ drain }) => drain);
    if (isDraining) this.sim.fail("drains", `${what}, which the drain should have left running`);
    else this.sim.fail("restarts", `${what}, although nothing that reaches it has changed`);
  }

  #isRunningJob(container: FakeContainer): boolean {
    const wanted = wantedOf(this.target, container.workload);
    return isUp(container) && isJob(wanted?.settings.drain) && sameValue(wanted?.inputs, container.inputs);
  }

  #runsJob(): boolean {
    return [...this.podman.containers.values()].some((container) => this.#isRunningJob(container));
  }

  #happened(event: PodmanEvent, container: FakeContainer): void {
    const { workload, inputs } = container;
    const { now } = this.sim.scheduler;
    if (event === "create" && this.podman.of(workload).length === 1) this.#lastEmpty.set(workload, now);
    if (event !== "start") return;
    const others = [...this.podman.containers.values()].filter((other) => other !== container && isUp(other));
    if (!others.some((other) => this.#isRunningJob(other))) this.#lastWithoutJob = now;
    this.#everRan.add(`${workload} ${inputs.image}`);
    // Podman may be carrying out what an agent asked for some time ago.
    const asked = this.#targets.filter(({ at }) => at <= now - 5000).length;
    this.#seenAtStart.set(workload, asked);
    const twin = others.find((other) => other.workload === workload && !other.name.endsWith(outgoingSuffix));
    if (twin && !container.name.endsWith(outgoingSuffix))
      this.sim.fail("order", `${workload} runs twice on ${this.device}`);
  }
}
