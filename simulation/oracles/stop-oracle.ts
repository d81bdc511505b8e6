import type { TargetMessage } from "../../core/protocol/messages.ts";
import { sameValue } from "../../core/util/digest.ts";
import type { Entries } from "../../device-agent/state/journal.ts";
import { ownStopMs } from "../../device-agent/workloads/checkpoint/observe.ts";
import type { Operation } from "../../device-agent/workloads/planner/types.ts";
import { type FakeContainer, type FakePodman, restartsByPolicy } from "../device/fake-podman.ts";
import type { Simulation } from "../simulation.ts";
import { wantedOf } from "./wanted.ts";

/** `isCertain` is false where an agent could fairly read it either way. */
export type Rest = { kind: "stopped" | "ended"; why: string; isCertain: boolean; at: number; always: boolean };

/** Between an agent's look at a container and its next command, a person can always get in. */
const raceMs = 1500;

/** Knows which workloads of a device are to stay down, because a person stopped them or their job has ended. */
export class StopOracle {
  readonly #stops = new Map<string, Rest>();
  /** Until when the agent had its hands on each workload. */
  readonly #busyUntil = new Map<string, number>();
  /** Workloads with a `drover start` or `restart` that may not have been carried out in full. */
  readonly #owed = new Set<string>();
  /** Workloads whose present container is on its way out. */
  readonly #outdated = new Set<string>();
  /** Workloads that the agent has set out to stop. Whoever then stops one, it looks like the agent's doing. */
  readonly #halting = new Set<string>();
  /** Containers whose last run a `podman stop` ended, whoever gave it. Podman itself may have forgotten. */
  readonly #stopped = new WeakSet<FakeContainer>();
  #journal: Entries = {};
  #target: TargetMessage | undefined;

  constructor(
    private readonly sim: Simulation,
    private readonly podman: FakePodman,
  ) {
    podman.listeners.add((event, container) => {
      if (container.stoppedByUser) this.#stopped.add(container);
      else this.#stopped.delete(container);
      if (event === "start") this.#stops.delete(container.workload);
      if (event === "create") {
        this.#outdated.delete(container.workload);
        Object.assign(this.#stops.get(container.workload) ?? {}, { always: container.policy.name === "always" });
      }
      if (event === "cleanup" && !container.stoppedByUser)
        this.#rest(container, "ended", "had ended", sim.scheduler.now - raceMs);
    });
  }

  of(workload: string): Rest | undefined {
    return this.#stops.get(workload);
  }

  mayBeDown(workload: string): boolean {
    return this.#stops.has(workload);
  }

  owesAction(workload: string): boolean {
    return this.#owed.has(workload);
  }

  /** The agent has had the peace to do all that it was told. */
  settled(workload: string): void {
    this.#owed.delete(workload);
  }

  agentActs(workload: string, type: Operation["type"]): () => void {
    const { scheduler } = this.sim;
    if (type === "stop") this.#halting.add(workload);
    else this.#halting.delete(workload);
    const rest = this.#stops.get(workload);
    if (rest && scheduler.now - rest.at < raceMs) rest.isCertain = false;
    // If the agent dies, nobody says that it is over.
    this.#busyUntil.set(workload, scheduler.now + 20_000);
    return () => this.#busyUntil.set(workload, scheduler.now);
  }

  /** An agent that dies after it has stored its intent to stop a container cannot know whether it did. */
  journalWritten(entries: Entries): void {
    this.#journal = entries;
    for (const [workload, { checkpoint }] of Object.entries(entries)) {
      if (checkpoint?.phase === "stopping" || checkpoint?.phase === "removing") this.#halting.add(workload);
      if (checkpoint?.phase === "enteringBackoff") this.#busyUntil.set(workload, this.sim.scheduler.now + ownStopMs);
    }
  }

  /** `began` is when the person gave the command. */
  stoppedByHand(container: FakeContainer, began: number): void {
    const isKnown = this.podman.version > 5 || restartsByPolicy(container);
    if (container.state !== "exited" || !this.podman.containers.has(container.id)) return;
    this.#rest(container, isKnown ? "stopped" : "ended", "a person had stopped", began);
  }

  /** The stop that comes before the removal can look like the end of a job. */
  removedByHand(container: FakeContainer): void {
    const { workload } = container;
    if (!restartsByPolicy(container) && !this.#stops.has(workload)) this.#rest(container, "ended", "had ended");
    this.#doubt(workload);
  }

  /** `isUnseen` is for an orderly shutdown, which takes the blame for whatever the agent had not yet seen stop. */
  rebooted(isUnseen: (workload: string) => boolean): void {
    for (const [workload, { always }] of this.#stops) if (always || isUnseen(workload)) this.#doubt(workload);
    for (const container of this.podman.containers.values()) this.#outlast(container);
  }

  /** With the agent's state goes its knowledge of who stopped what, and of which orders it has carried out. */
  stateLost(): void {
    for (const container of this.podman.containers.values()) {
      const { workload, stoppedByUser, startedAt, finishedAt } = container;
      // After the clock was set back, a run that a power cut ends seems to have had an end of its own.
      const seemsStopped = finishedAt > startedAt && !this.#stops.has(workload);
      if (stoppedByUser || seemsStopped || this.#stopped.has(container) || this.#halting.has(workload))
        this.#rest(container, "stopped", "the agent may have stopped");
    }
    for (const workload of this.#stops.keys()) this.#doubt(workload);
    for (const { name } of this.#target?.workloads ?? []) this.#owed.add(name);
  }

  targetChanged(before: TargetMessage | undefined, after: TargetMessage): void {
    this.#target = after;
    for (const name of new Set([before, after].flatMap((target) => target?.workloads.map(({ name }) => name) ?? []))) {
      const [was, is] = [wantedOf(before, name), wantedOf(after, name)];
      const isChanged = !sameValue(was?.inputs, is?.inputs);
      if (isChanged) this.#outdated.add(name);
      if (!is || (is.order && !sameValue(was?.order, is.order)) || (was?.order?.stopped && !is.order?.stopped))
        this.#owed.add(name);
      const endsRest = isChanged && this.#stops.get(name)?.kind === "ended";
      if (this.#owed.has(name) || endsRest) this.#doubt(name);
    }
  }

  /** Podman 5 keeps an exit through a reboot, but 5.5 not who caused it, or that a restart was to follow. */
  #outlast(container: FakeContainer): void {
    const { workload, state, stoppedByUser } = container;
    const forgets = this.podman.version === 5.5;
    const restarts = restartsByPolicy(container);
    if (state === "dying" && this.podman.version > 5 && (forgets || !restarts)) {
      this.#rest(container, restarts ? "stopped" : "ended", "had just exited");
      this.#doubt(workload);
    }
    const wasSeen = this.#journal[workload]?.checkpoint?.phase === "stopped";
    if (forgets && stoppedByUser && !restarts && !wasSeen) this.#doubt(workload);
  }

  #doubt(workload: string): void {
    const rest = this.#stops.get(workload);
    if (rest) rest.isCertain = false;
  }

  #rest(container: FakeContainer, kind: Rest["kind"], why: string, began = this.sim.scheduler.now): void {
    const { workload, policy } = container;
    const isAlone = this.podman.of(workload).length === 1;
    const isLeftAlone = (this.#busyUntil.get(workload) ?? 0) < began && !this.#halting.has(workload);
    const isCurrent =
      kind === "stopped" ||
      (!this.#outdated.has(workload) && sameValue(wantedOf(this.#target, workload)?.inputs, container.inputs));
    const isCertain = isAlone && isLeftAlone && isCurrent && !this.#owed.has(workload);
    if (isCertain) this.sim.count(`rests ${kind}`);
    this.#stops.set(workload, { kind, why, isCertain, at: this.sim.scheduler.now, always: policy.name === "always" });
  }
}
