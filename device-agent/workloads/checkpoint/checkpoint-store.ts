import { isJob } from "../../../core/documents/workload/policies.ts";
import type { WorkloadSettings } from "../../../core/protocol/workload-spec.ts";
import { sameValue } from "../../../core/util/digest.ts";
import { own } from "../../../core/util/records.ts";
import { withoutWorkload } from "../../state/journal.ts";
import { type Ages, AgeTracker } from "../ages.ts";
import { type Container, isAlive, policyWouldRestart, rankContainers } from "../container.ts";
import type { Desired, WorkloadSpec } from "../desired.ts";
import type { ContainerEvent } from "../engine.ts";
import { getHealthcheck } from "../health/checks.ts";
import type { Step } from "../planner/types.ts";
import type { WorkerDeps } from "../worker-deps.ts";
import { isTracked, type WorkloadCheckpoint } from "./checkpoint.ts";
import { type CheckpointEvent, type CheckpointState, isNewAction, reduce } from "./reduce.ts";

/** Feeds one workload's events to the reducer, and keeps its journal entry up to date. */
export class CheckpointStore {
  /** The result of the last inspection, with the workload's current container first. */
  containers: Container[] = [];
  hasInspected = false;
  settings: WorkloadSettings;
  #state: CheckpointState;
  readonly #ages: AgeTracker;
  /** The last action that was applied may not be on disk yet. */
  #isActionUnsaved = false;
  /** An exit event that arrived after the last inspection began. */
  #uninspectedExit: Required<ContainerEvent> | undefined;

  constructor(
    private readonly name: string,
    private readonly deps: WorkerDeps,
  ) {
    const entry = own(deps.journal.value, name);
    this.#state = {
      checkpoint: entry?.checkpoint,
      lastActionId: entry?.action,
      lastBoot: entry?.boot,
      jobs: entry?.jobs,
    };
    this.settings = entry?.settings ?? {};
    this.#ages = new AgeTracker(deps.host);
  }

  get checkpoint(): WorkloadCheckpoint | undefined {
    return this.#state.checkpoint;
  }

  /** True if the run that the last inspection showed has ended since, unless it was a job that succeeded. */
  get hasCrashed(): boolean {
    const [container] = this.containers;
    if (!container || !this.#uninspectedExit) return false;
    const { id, at, exitCode } = this.#uninspectedExit;
    const isOfThisRun = container.members.includes(id) && at >= container.startedAt;
    return isOfThisRun && (exitCode !== 0 || policyWouldRestart({ ...container, exitCode }));
  }

  /** True for a job that has left the device, of which the journal has only the history. */
  get hasDeparted(): boolean {
    return own(this.deps.journal.value, this.name)?.departed === true;
  }

  /** True from when an operator's action is applied until that is on disk. */
  get hasUnsavedAction(): boolean {
    return this.#isActionUnsaved;
  }

  measureAges(): Ages {
    return this.#ages.measure(this.containers[0], this.checkpoint);
  }

  dispatch(event: CheckpointEvent): void {
    this.#state = reduce(this.#state, event);
    // A new phase is anchored now, before the wall clock can jump.
    this.measureAges();
  }

  recordExit(exit: Required<ContainerEvent>): void {
    this.#uninspectedExit = exit;
    this.dispatch({ type: "Exited", exitCode: exit.exitCode });
  }

  recordShutdown(): void {
    this.dispatch({ type: "ShuttingDown", now: this.deps.host.now() });
    void this.save();
  }

  /** Throws if podman fails. `getDesired` is a function because the spec may change during the inspection. */
  async inspect(getDesired: () => Desired | undefined): Promise<void> {
    const { observer, host, getDrain, onShutdown } = this.deps;
    const exitBefore = this.#uninspectedExit;
    let found = await observer.inspect(this.name);
    const lastRun = isTracked(this.checkpoint) ? this.checkpoint.startedAt : 0;
    const wasUp = this.checkpoint?.phase === "running" || found.some(({ startedAt }) => startedAt !== lastRun);
    const wentDown = wasUp && !found.some(isAlive);
    if (wentDown && (await host.isShuttingDown())) return onShutdown();
    if (wentDown) found = await Promise.all(found.map((container) => this.#withUnrecordedStop(container)));

    const knownId = this.checkpoint && "container" in this.checkpoint ? this.checkpoint.container : undefined;
    this.containers = rankContainers(found, getDesired()?.hash, knownId);
    const isRestored = !this.hasInspected;
    this.hasInspected = true;
    const [container] = this.containers;
    const { runMs, phaseMs } = this.measureAges();
    this.dispatch({
      type: "Inspected",
      container,
      now: host.now(),
      boot: host.boot,
      runAgeMs: runMs,
      phaseAgeMs: phaseMs,
      hasHealthcheck: getHealthcheck(getDesired(), container) !== undefined,
      isDrainingJob: getDrain() !== undefined && isJob(this.settings.drain),
      isRestored,
    });
    if (this.#uninspectedExit === exitBefore) this.#uninspectedExit = undefined;
  }

  /** Only a scheduled job is worth the delay, because any other job stays down whoever ended it. */
  async #withUnrecordedStop(container: Container): Promise<Container> {
    const mayBeUsers =
      container.state === "exited" && !container.stoppedByUser && this.checkpoint?.phase !== "stopping";
    const wasStopped = this.settings.schedule && mayBeUsers && (await this.deps.engine.hadUnrecordedStop?.(container));
    return wasStopped ? { ...container, stoppedByUser: true } : container;
  }

  /**
   * An outdated container keeps the drain policy that it was created with. Otherwise a drain would wait forever for a
   * service that the new spec turns into a job. `containerHash` is undefined if there is no container.
   */
  updateSettings({ hash, settings }: WorkloadSpec, containerHash: string | undefined): void {
    const isOutdated = containerHash !== undefined && containerHash !== hash;
    this.settings = isOutdated ? { ...settings, drain: this.settings.drain } : settings;
  }

  /** Applies the operator's latest action if it is new. Returns true if the image has to be pulled first. */
  applyPendingAction({ hash, override }: WorkloadSpec, canPull: boolean, imageReady: boolean): boolean {
    const { action, handledActionId } = override;
    if (isNewAction(this.#state, action)) {
      if (action.kind === "pull" && !(canPull && imageReady)) return true;
      this.#isActionUnsaved = true;
    }
    this.dispatch({ type: "ActionRequested", action, handledActionId, hash, now: this.deps.host.now() });
    return false;
  }

  /** Returns true if a rollback has restored inputs with which the job has succeeded, so that it must not run. */
  applyRollback({ hash, rollback }: WorkloadSpec): boolean {
    this.dispatch({ type: "InputsDesired", hash, isRollback: rollback, hasContainer: this.containers.length > 0 });
    return this.#state.jobs?.restored === hash;
  }

  async save(): Promise<void> {
    const { journal } = this.deps;
    const { checkpoint, lastActionId, lastBoot, jobs } = this.#state;
    const entry = { checkpoint, settings: this.settings, action: lastActionId, boot: lastBoot, jobs };
    const isUnchanged = sameValue(entry, own(journal.value, this.name));
    await (isUnchanged ? journal.flushed() : journal.set({ ...journal.value, [this.name]: entry }));
    if (!journal.failure && lastActionId === this.#state.lastActionId) this.#isActionUnsaved = false;
  }

  /** Like `save`, but throws if the entry cannot be written. */
  async saveOrThrow(): Promise<void> {
    await this.save();
    await this.deps.journal.ensureWritten();
    this.#isActionUnsaved = false;
  }

  /**
   * Saves a step's intent before its operation runs. Throws if that fails and the operation must not run unrecorded,
   * because a restarted agent would repeat an action or mistake its own stop for a user's. A start needs no record. A
   * workload that has left the spec is removed in any case, as that may free disk space.
   */
  async writeAhead({ operation: { type }, intent }: Step, isDesired: boolean): Promise<void> {
    const before = this.checkpoint;
    const stopsContainer = intent !== undefined && intent.phase !== before?.phase && type !== "start";
    this.dispatch({ type: "OperationStarted", operation: type, intent });
    if (!isDesired || !(stopsContainer || this.#isActionUnsaved)) return this.save();
    try {
      await this.saveOrThrow();
    } catch (error) {
      if (intent) this.dispatch({ type: "OperationAborted", intent, before });
      void this.save();
      throw error;
    }
  }

  deleteEntry(): void {
    const { journal } = this.deps;
    this.dispatch({ type: "Deleted" });
    if (!this.hasDeparted) void journal.set(withoutWorkload(journal.value, this.name, this.#state.jobs));
  }
}
