import { isJob } from "../../core/documents/workload/policies.ts";
import type { DeviceMessage } from "../../core/protocol/messages.ts";
import type { DeviceSpec } from "../../core/protocol/spec.ts";
import { sameValue } from "../../core/util/digest.ts";
import { outgoingSuffix } from "../../device-agent/workloads/container.ts";
import type { Operation } from "../../device-agent/workloads/planner/types.ts";
import { type FakeContainer, type FakePodman, isUp, type PodmanEvent } from "../device/fake-podman.ts";
import { programOf } from "../device/programs.ts";
import type { EngineWitness } from "../device/remote-engine.ts";
import type { Simulation } from "../simulation.ts";
import { findDesired } from "./desired.ts";
import { RevertOracle } from "./revert-oracle.ts";
import { StopOracle } from "./stop-oracle.ts";

/** An operation that was planned just before a new target arrived may still begin, after its journal write. */
const decisionMs = 250;

/** Checks each podman operation of an agent against the targets that it has stored, independently of its planner. */
export class DeviceOracle implements EngineWitness {
  readonly stops: StopOracle;
  readonly reverts: RevertOracle;
  /** While the device shuts down, the agent stops every container. */
  isShuttingDown = false;
  /** Are told of each operation that the agent begins. */
  readonly listeners = new Set<(workload: string, operation: Operation) => void>();
  readonly targetListeners = new Set<() => void>();
  readonly #targets: { target: DeviceSpec; at: number }[] = [];
  readonly #inProgress = new Set<string>();
  /** For each workload, how many targets had arrived when its container was last started. */
  readonly #seenAtStart = new Map<string, number>();
  readonly #startedAt = new Map<string, number>();
  readonly #lastEmpty = new Map<string, number>();
  readonly #everRan = new Set<string>();
  readonly #succeeded: FakeContainer[] = [];
  /** For each workload whose last operation removed a running container, the targets and the images of that moment. */
  readonly #removals = new Map<string, { targets: DeviceSpec[]; images: Set<string> }>();
  #lastWithoutJob = 0;

  constructor(
    private readonly sim: Simulation,
    private readonly device: string,
    private readonly podman: FakePodman,
  ) {
    this.stops = new StopOracle(sim, podman);
    this.reverts = new RevertOracle(sim, podman, decisionMs);
    podman.listeners.add((event, container) => this.#onPodmanEvent(event, container));
  }

  get target(): DeviceSpec | undefined {
    return this.#targets.at(-1)?.target;
  }

  hasRun(workload: string, image: string): boolean {
    return this.#everRan.has(`${workload} ${image}`);
  }

  /** True if a rollback has restored inputs with which the workload had exited with 0, so that it need not run again. */
  isRestoredSuccess(workload: string, inputs: unknown): boolean {
    const restored = this.#targets.map(({ target }) => findDesired(target, workload)).filter((own) => own?.rollback);
    const succeeded = this.#succeeded.filter((container) => container.workload === workload);
    return [restored, succeeded].every((list) => list.some((one) => sameValue(one?.inputs, inputs)));
  }

  isCurrent({ workload, inputs }: FakeContainer): boolean {
    return !this.#inProgress.has(workload) && sameValue(findDesired(this.target, workload)?.inputs, inputs);
  }

  wasEmptySince(workload: string, since: number): boolean {
    return this.podman.of(workload).length === 0 || (this.#lastEmpty.get(workload) ?? -1) >= since;
  }

  wasWithoutJobSince(since: number): boolean {
    return !this.#runsJob() || this.#lastWithoutJob >= since;
  }

  accepted(target: DeviceSpec): void {
    if (!this.#runsJob()) this.#lastWithoutJob = this.sim.scheduler.now;
    this.stops.targetChanged(this.target, target);
    this.reverts.targetChanged(target);
    this.#targets.push({ target, at: this.sim.scheduler.now });
    for (const listener of this.targetListeners) listener();
  }

  sent(message: DeviceMessage): void {
    if (message.type !== "report" || message.revision === 0) return;
    if (!this.#targets.some(({ target }) => target.revision === message.revision && target.digest === message.digest))
      this.sim.fail("storage", `${this.device} acknowledged revision ${message.revision}, which it has not stored`);
    if (message.revision === this.target?.revision) this.stops.reported(message.workloads);
  }

  agentEnded(): void {
    this.#inProgress.clear();
    this.stops.agentInterrupted();
  }

  began(workload: string, operation: Operation): () => void {
    const what = `${operation.type} of ${workload} on ${this.device}`;
    this.sim.trace?.(`begins ${operation.type} of ${workload}`);
    this.sim.count("checked operations");
    if (this.#inProgress.has(workload)) this.sim.fail("order", `${what} began before the last operation had ended`);
    this.#inProgress.add(workload);
    if ("spec" in operation) this.#checkStart(workload, operation, what);
    else if (operation.type !== "cleanup" && operation.type !== "rename")
      this.#checkStop(workload, operation.container.id, what);
    if (operation.type !== "remove") this.#removals.delete(workload);
    else if (this.podman.containers.get(operation.container.id)?.state === "running")
      this.#removals.set(workload, { targets: this.#effectiveTargets(), images: new Set(this.podman.images) });
    for (const listener of this.listeners) listener(workload, operation);
    const ended = this.stops.operationBegan(workload, operation.type);
    return () => {
      this.#inProgress.delete(workload);
      ended();
    };
  }

  #effectiveTargets(): DeviceSpec[] {
    const since = this.sim.scheduler.now - decisionMs;
    return this.#targets
      .filter((_, index) => (this.#targets[index + 1]?.at ?? Number.POSITIVE_INFINITY) > since)
      .map(({ target }) => target);
  }

  #checkStart(workload: string, operation: Extract<Operation, { spec: unknown }>, what: string): void {
    const { sim } = this;
    const targets = this.#effectiveTargets();
    const isNew = operation.type !== "start";
    const inputs = isNew ? operation.spec.inputs : this.podman.containers.get(operation.container.id)?.inputs;
    if (!inputs) return;
    const asks = (target: DeviceSpec): boolean => sameValue(findDesired(target, workload)?.inputs, inputs);
    // Until its window opens, a workload keeps the inputs of an earlier target.
    const holds = ({ windows }: DeviceSpec): boolean =>
      windows?.some(({ workloads, now }) => !now && workloads.includes(workload)) === true &&
      this.#targets.some(({ target }) => asks(target));
    // An update that has removed the old container may be finished if a later target's image had yet to be pulled.
    const finishes = (target: DeviceSpec): boolean => {
      const [later, removal] = [findDesired(target, workload), this.#removals.get(workload)];
      if (!later || !removal || later.rollback) return false;
      return !removal.images.has(later.inputs.image) && removal.targets.some(asks);
    };
    const asking = targets.filter((target) => asks(target) || holds(target) || finishes(target));
    if (asking.length === 0 && "image" in inputs && this.reverts.mayRevertTo(inputs.image)) return;
    if (isNew && asking.length === 0) sim.fail("order", `${what}, which its target does not ask for`);
    if (isNew && asking.every(({ drain }) => drain)) sim.fail("drains", `${what} while it drains`);
    if (operation.type === "create") return;
    if (targets.every((target) => findDesired(target, workload)?.order?.stopped))
      sim.fail("stops", `${what}, which "drover stop" has stopped`);
    const ban = this.stops.findStartBan(
      workload,
      targets.some((target) => findDesired(target, workload)?.settings.schedule),
    );
    if (ban) sim.fail("stops", `${what}, which ${ban}`);
  }

  #checkStop(workload: string, id: string, what: string): void {
    const container = this.podman.containers.get(id);
    if (container?.state !== "running" || this.isShuttingDown) return;
    const program = programOf(container.inputs.image);
    // The agent may restart an unhealthy container, and stop a crashing one to back off.
    if (program.sick || container.restartCount > 0 || (program.runsMs && container.inputs.restart !== "no")) return;
    if (this.podman.of(workload).length > 1 || container.name.endsWith(outgoingSuffix)) return;

    const firstSeen = Math.min(
      this.#seenAtStart.get(workload) ?? 1,
      this.#targets.length - this.#effectiveTargets().length + 1,
    );
    const since = this.#targets.slice(Math.max(firstSeen - 1, 0)).map(({ target }) => target);
    const wanted = since.map((target) => findDesired(target, workload));
    const isChanged = wanted.some((own) => !sameValue(own?.inputs, container.inputs));
    const isOrdered = wanted.some((own) => own?.order?.stopped) || this.stops.hasPendingAction(workload);
    const isAwaited = wanted.every((own) => isJob(own?.settings.drain));
    const isDrained = since.some(
      ({ drain }, index) => drain && wanted[index]?.settings.drain !== "keep" && (drain.force || !isAwaited),
    );
    const ranMs = this.sim.scheduler.now - (this.#startedAt.get(workload) ?? 0);
    if (wanted.some((own) => ranMs >= (own?.settings.schedule?.timeoutMs ?? Number.POSITIVE_INFINITY))) return;
    if (isChanged || isOrdered || isDrained || this.reverts.mayRevertFrom(container.inputs.image)) return;
    const isDraining = since.some(({ drain }) => drain);
    if (isDraining) this.sim.fail("drains", `${what}, which the drain should have left running`);
    else this.sim.fail("restarts", `${what}, although its inputs have not changed`);
  }

  #isRunningJob(container: FakeContainer): boolean {
    const wanted = findDesired(this.target, container.workload);
    return isUp(container) && isJob(wanted?.settings.drain) && sameValue(wanted?.inputs, container.inputs);
  }

  #runsJob(): boolean {
    return [...this.podman.containers.values()].some((container) => this.#isRunningJob(container));
  }

  #onPodmanEvent(event: PodmanEvent, container: FakeContainer): void {
    const { workload, inputs } = container;
    const { now } = this.sim.scheduler;
    if (event === "create" && this.podman.of(workload).length === 1) this.#lastEmpty.set(workload, now);
    if (event === "cleanup" && container.exitCode === 0) this.#succeeded.push(container);
    if (event !== "start") return;
    const others = [...this.podman.containers.values()].filter((other) => other !== container && isUp(other));
    if (!others.some((other) => this.#isRunningJob(other))) this.#lastWithoutJob = now;
    this.#startedAt.set(workload, now);
    this.#everRan.add(`${workload} ${inputs.image}`);
    // The agent may have requested this start a few seconds ago, before the latest targets arrived.
    const asked = this.#targets.filter(({ at }) => at <= now - 5000).length;
    this.#seenAtStart.set(workload, asked);
    const duplicate = others.find((other) => other.workload === workload && !other.name.endsWith(outgoingSuffix));
    if (duplicate && !container.name.endsWith(outgoingSuffix))
      this.sim.fail("order", `${workload} runs twice on ${this.device}`);
  }
}
