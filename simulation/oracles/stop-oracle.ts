/**
 * Tracks which workloads of a device must stay down, because a person stopped them or because their job completed.
 *
 * The oracle is independent of the agent. It sees only what an outside observer could: people's commands, podman's
 * operations and events, targets and status reports, injected faults, and time.
 *
 * `docs/stopping.md` lists the cases in which no agent can know who stopped a container. There the stop is marked as
 * uncertain, and the agent may either start the workload or leave it down. The summary of a simulation reports the
 * share of manual stops that stayed certain, so that a growing list of exceptions cannot hollow out the check.
 */

import type { DeviceSpec } from "../../core/protocol/spec.ts";
import type { WorkloadReport } from "../../core/protocol/status.ts";
import { sameValue } from "../../core/util/digest.ts";
import { type FakeContainer, type FakePodman, restartsByPolicy } from "../device/fake-podman.ts";
import { programOf } from "../device/programs.ts";
import { manualStopCounters, type Simulation } from "../simulation.ts";
import { findDesired } from "./desired.ts";

type Stop = {
  /** A completed job runs again when its inputs change, while a stopped workload stays stopped. */
  kind: "stopped" | "completed";
  why: string;
  at: number;
  /** If true, starting the workload is a failure. Otherwise the agent may start it or leave it down. */
  isCertain: boolean;
  isManual: boolean;
  /** The agent has reported the workload as down since this stop. */
  isReported: boolean;
  restartsAtBoot: boolean;
};

/** A person's command can always land between the agent's inspection of a container and its next operation. */
const raceMs = 1500;
/** The agent backs off by stopping a container, so it cannot tell a manual stop at about that time from its own. */
const backoffRaceMs = 6000;
/** An operation whose agent has died is assumed to be over after this long. */
const maxOperationMs = 20_000;
/** An agent has this long to repeat a write that failed. */
const rewriteMs = 10_000;

const downStates = ["stopped", "succeeded", "failed"];

export class StopOracle {
  readonly #stops = new Map<string, Stop>();
  /** The time until which the agent was operating on each workload. */
  readonly #busyUntil = new Map<string, number>();
  /** Workloads with a `drover start`, `stop` or `restart` that the agent may not have completed. */
  readonly #pendingActions = new Set<string>();
  /** Workloads that the agent has not started since their last command. */
  readonly #awaitsStart = new Set<string>();
  /** When a command that needed no start was reported as done. The agent may still have been writing it down. */
  readonly #settledWithoutStartAt = new Map<string, number>();
  /** Workloads whose current container is due to be replaced. */
  readonly #outdated = new Set<string>();
  /** Workloads that a target has given the agent a reason to stop, since it last reported them as settled. */
  readonly #hasStopReason = new Set<string>();
  /** Workloads that the agent may have begun to stop. A manual stop of one looks like the agent's own. */
  readonly #agentMayStop = new Set<string>();
  /** Containers whose last run was ended by `podman stop`, from anyone. Podman itself may have forgotten. */
  readonly #stoppedContainers = new WeakSet<FakeContainer>();
  /** Completed jobs that a person has started again, each with the time from which the agent has that run on record. */
  readonly #rerunRecordedAt = new Map<string, number>();
  #target: DeviceSpec | undefined;
  #writeFailedAt = Number.NEGATIVE_INFINITY;
  /** From this time on, the agent has had the chance to store what it knows. */
  #durableFrom = 0;

  constructor(
    private readonly sim: Simulation,
    private readonly podman: FakePodman,
  ) {
    podman.listeners.add((event, container) => {
      const { workload, stoppedByUser, policy } = container;
      if (stoppedByUser) this.#stoppedContainers.add(container);
      else this.#stoppedContainers.delete(container);
      if (event === "start") this.#started(workload);
      if (event === "create") {
        this.#outdated.delete(workload);
        Object.assign(this.#stops.get(workload) ?? {}, { restartsAtBoot: policy.name === "always" });
      }
      if (event === "cleanup" && !stoppedByUser)
        this.#record(container, "completed", "had completed", sim.scheduler.now - raceMs);
    });
  }

  /** Returns why the workload must not be started, or undefined if it may be. */
  findStartBan(workload: string, isScheduled: boolean): string | undefined {
    const stop = this.#stops.get(workload);
    // `ScheduleOracle` judges when a scheduled job that has completed may run again.
    if (isScheduled && stop?.kind === "completed") return undefined;
    return stop?.isCertain ? stop.why : undefined;
  }

  mayBeDown(workload: string): boolean {
    return this.#stops.has(workload);
  }

  wasStoppedByHand(workload: string): boolean {
    return this.#stops.get(workload)?.isManual === true;
  }

  hasPendingAction(workload: string): boolean {
    return this.#pendingActions.has(workload);
  }

  /** Takes the workloads of a report that the agent has sent for its latest target. */
  reported(workloads: readonly WorkloadReport[]): void {
    const { now } = this.sim.scheduler;
    const canWrite = now - this.#writeFailedAt > rewriteMs;
    if (canWrite) this.#durableFrom = Math.min(this.#durableFrom, now + raceMs);
    for (const { name, state } of workloads) {
      const isDown = downStates.includes(state);
      const stop = this.#stops.get(name);
      if (stop && isDown) stop.isReported = true;
      const recordedAt = this.#rerunRecordedAt.get(name);
      if (recordedAt && canWrite && !isDown) this.#rerunRecordedAt.set(name, Math.min(recordedAt, now + raceMs));
      if (this.#target?.drain || !(isDown || state === "running")) continue;
      // A restart that the agent has neither finished nor recorded is still to be executed by the next agent.
      if (canWrite || !this.#awaitsStart.has(name)) this.#pendingActions.delete(name);
      if (canWrite && this.#awaitsStart.delete(name)) this.#settledWithoutStartAt.set(name, now);
      if (isDown) continue;
      this.#hasStopReason.delete(name);
      if ((this.#busyUntil.get(name) ?? 0) < now) this.#agentMayStop.delete(name);
    }
  }

  /** Returns a function to call when the operation has ended. */
  operationBegan(workload: string, type: string): () => void {
    const { scheduler } = this.sim;
    if (type === "start" || type === "run") this.#awaitsStart.delete(workload);
    if (type === "stop") this.#agentMayStop.add(workload);
    else this.#agentMayStop.delete(workload);
    this.#doubtIfRecent(workload);
    this.#busyUntil.set(workload, scheduler.now + maxOperationMs);
    return () => this.#busyUntil.set(workload, scheduler.now + (type === "initOnly" ? backoffRaceMs : 0));
  }

  /**
   * The agent has died, or a write of its state has failed. It may have decided on a stop that podman never saw, and
   * then it cannot know later whether that stop happened. This applies only to containers that it had a reason to stop.
   */
  agentInterrupted(): void {
    const { now } = this.sim.scheduler;
    for (const [workload, at] of this.#rerunRecordedAt)
      if (at > now) this.#rerunRecordedAt.set(workload, Number.POSITIVE_INFINITY);
    for (const { workload, inputs, restartCount } of this.podman.containers.values()) {
      const hasReason = this.#hasStopReason.has(workload) || programOf(inputs.image).sick;
      if (hasReason) this.#agentMayStop.add(workload);
      if (restartCount > 0)
        this.#busyUntil.set(workload, Math.max(this.#busyUntil.get(workload) ?? 0, now + backoffRaceMs));
      if (hasReason || restartCount > 0) this.#doubtIfRecent(workload);
    }
  }

  writeFailed(): void {
    this.#writeFailedAt = this.sim.scheduler.now;
    for (const [name, at] of this.#settledWithoutStartAt) {
      if (this.#writeFailedAt - at > raceMs) continue;
      this.#pendingActions.add(name);
      this.#awaitsStart.add(name);
    }
    this.#durableFrom = Number.POSITIVE_INFINITY;
    this.agentInterrupted();
  }

  /** `began` is when the person ran the command. */
  stoppedByHand(container: FakeContainer, began: number): void {
    if (container.state !== "exited" || !this.podman.containers.has(container.id)) return;
    // Podman 4.3 does not record who stopped a container, so a stop shows only if the policy would have restarted it.
    const isVisible = this.podman.version > 5 || restartsByPolicy(container);
    const stop = this.#record(container, isVisible ? "stopped" : "completed", "a person had stopped", began);
    stop.isManual = true;
    this.sim.count(manualStopCounters.all);
    if (!stop.isCertain) this.sim.count(manualStopCounters.uncertain);
  }

  /**
   * `podman rm` first stops the container, which can look like a job that completed. It also removes the only trace of a
   * run that the agent has not recorded, so that the job's earlier result stands.
   */
  removedByHand(container: FakeContainer): void {
    const { workload } = container;
    const isUnrecorded = (this.#rerunRecordedAt.get(workload) ?? 0) > this.sim.scheduler.now;
    if ((isUnrecorded || !restartsByPolicy(container)) && !this.#stops.has(workload))
      this.#record(container, "completed", "had completed");
    this.#lift(workload);
  }

  /** After an orderly shutdown, a stop that the agent had not yet seen is attributed to the shutdown. */
  rebooted(wasOrderly: boolean): void {
    if (this.sim.scheduler.now < this.#durableFrom) this.stateLost();
    for (const [workload, { restartsAtBoot, isReported }] of this.#stops) {
      if (restartsAtBoot) this.#lift(workload);
      else if (wasOrderly && !isReported) this.#doubt(workload);
    }
    for (const container of this.podman.containers.values()) this.#afterReboot(container);
  }

  /** Without its state, the agent knows neither who stopped what nor which commands it has already executed. */
  stateLost(): void {
    this.#durableFrom = Number.POSITIVE_INFINITY;
    for (const workload of this.#stops.keys()) this.#doubt(workload);
    for (const { name } of this.#target?.workloads ?? []) this.#pendingActions.add(name);
    for (const container of this.podman.containers.values()) {
      const { workload, stoppedByUser, startedAt, finishedAt } = container;
      // If the clock was set back, a run that a power cut ended appears to have exited by itself.
      const seemsStopped = finishedAt > startedAt && !this.#stops.has(workload);
      if (stoppedByUser || seemsStopped || this.#stoppedContainers.has(container) || this.#agentMayStop.has(workload))
        this.#record(container, "stopped", "the agent may have stopped").isCertain = false;
    }
  }

  targetChanged(before: DeviceSpec | undefined, after: DeviceSpec): void {
    this.#target = after;
    for (const name of new Set([before, after].flatMap((target) => target?.workloads.map(({ name }) => name) ?? []))) {
      const [was, is] = [findDesired(before, name), findDesired(after, name)];
      const isChanged = !sameValue(was?.inputs, is?.inputs);
      if (isChanged) this.#outdated.add(name);
      if (!is || (is.order && !sameValue(was?.order, is.order)) || (was?.order?.stopped && !is.order?.stopped))
        this.#pendingActions.add(name);
      if (is?.order?.action && !sameValue(was?.order?.action, is.order.action)) this.#awaitsStart.add(name);
      const hasAction = this.#pendingActions.has(name);
      if (isChanged || hasAction || is?.order?.stopped || (after.drain && is?.settings.drain !== "keep"))
        this.#hasStopReason.add(name);
      if (hasAction || (isChanged && this.#stops.get(name)?.kind === "completed")) this.#lift(name);
    }
  }

  #started(workload: string): void {
    const isByPerson = (this.#busyUntil.get(workload) ?? 0) < this.sim.scheduler.now;
    if (isByPerson && this.#stops.get(workload)?.kind === "completed")
      this.#rerunRecordedAt.set(workload, Number.POSITIVE_INFINITY);
    else this.#rerunRecordedAt.delete(workload);
    this.#stops.delete(workload);
  }

  /** Podman 5 remembers an exit across a reboot, but 5.5 forgets who caused it and whether a restart was due. */
  #afterReboot(container: FakeContainer): void {
    const { workload, state, stoppedByUser } = container;
    const forgets = this.podman.version === 5.5;
    const restarts = restartsByPolicy(container);
    if (state === "dying" && this.podman.version > 5 && (forgets || !restarts))
      this.#record(container, restarts ? "stopped" : "completed", "had just exited").isCertain = false;
    if (forgets && stoppedByUser && !restarts && !this.#stops.get(workload)?.isReported) this.#doubt(workload);
  }

  /** Allows a start because the rules end the stop, as `drover start` does. This does not count as uncertainty. */
  #lift(workload: string): void {
    const stop = this.#stops.get(workload);
    if (stop) stop.isCertain = false;
  }

  /** Allows a start because the agent cannot know about the stop. */
  #doubt(workload: string): void {
    const stop = this.#stops.get(workload);
    if (stop?.isCertain && stop.isManual) this.sim.count(manualStopCounters.uncertain);
    this.#lift(workload);
  }

  #doubtIfRecent(workload: string): void {
    const stop = this.#stops.get(workload);
    if (stop && this.sim.scheduler.now - stop.at < raceMs) this.#doubt(workload);
  }

  #record(container: FakeContainer, kind: Stop["kind"], why: string, began = this.sim.scheduler.now): Stop {
    const { workload, policy, inputs } = container;
    const isOnlyContainer = this.podman.of(workload).length === 1;
    const isAgentIdle = (this.#busyUntil.get(workload) ?? 0) < began && !this.#agentMayStop.has(workload);
    const isCurrent = !this.#outdated.has(workload) && sameValue(findDesired(this.#target, workload)?.inputs, inputs);
    const isCertain =
      isOnlyContainer && isAgentIdle && (kind === "stopped" || isCurrent) && !this.#pendingActions.has(workload);
    const at = this.sim.scheduler.now;
    const restartsAtBoot = policy.name === "always";
    const stop = { kind, why, at, isCertain, isManual: false, isReported: false, restartsAtBoot };
    this.#stops.set(workload, stop);
    return stop;
  }
}
