import { isJob } from "../../../core/documents/workload/policies.ts";
import type { WorkloadSettings } from "../../../core/protocol/workload-spec.ts";
import { sameValue } from "../../../core/util/digest.ts";
import { own } from "../../../core/util/records.ts";
import { type Container, isAlive, policyWouldRestart, rankContainers } from "../container.ts";
import { type Desired, getHealthcheck, type WorkloadSpec } from "../desired.ts";
import type { ContainerEvent } from "../engine.ts";
import type { Operation } from "../planner/types.ts";
import type { WorkerDeps } from "../worker-deps.ts";
import { isTracked, type WorkloadCheckpoint } from "./checkpoint.ts";
import { atShutdown, interpret } from "./observe.ts";
import { carryOut } from "./reduce.ts";

/** What is known of one workload: what podman last showed, and what the journal remembers. */
export class CheckpointStore {
  containers: Container[] = [];
  checkpoint: WorkloadCheckpoint | undefined;
  settings: WorkloadSettings;
  justPaused = false;
  /** The id of the last action that was carried out. Undefined for a workload that the journal does not know. */
  #action: number | undefined;
  /** That action may not have reached the disk yet. */
  #isActionNew = false;
  #lastExit: number | undefined;
  /** An exit that was heard of after the last look began. */
  #unseenExit: Required<ContainerEvent> | undefined;
  #lastBoot: string | undefined;

  constructor(
    private readonly name: string,
    private readonly world: WorkerDeps,
  ) {
    const entry = own(world.journal.value, name);
    this.checkpoint = entry?.checkpoint;
    this.settings = entry?.settings ?? {};
    this.#action = entry?.action;
    this.#lastBoot = entry?.boot;
  }

  /** Whether the run that the last look showed has ended since, other than as a job that succeeded. */
  get hasCrashed(): boolean {
    const [container] = this.containers;
    if (!container || !this.#unseenExit) return false;
    const { id, at, exitCode } = this.#unseenExit;
    const isOfThisRun = container.members.includes(id) && at >= container.startedAt;
    return isOfThisRun && (exitCode !== 0 || policyWouldRestart({ ...container, exitCode }));
  }

  noteExit(exit: Required<ContainerEvent>): void {
    this.#unseenExit = exit;
    const byAgent = ["stopping", "enteringBackoff", "backoff"].includes(this.checkpoint?.phase ?? "");
    // Then a failure may be the agent's own kill.
    if (!byAgent || exit.exitCode === 0) this.#lastExit = exit.exitCode;
  }

  /** The runs before it no longer count, and a record of them would hide a shutdown that meets the create. */
  noteCreate(): void {
    this.#lastExit = undefined;
    if (this.checkpoint?.phase === "completedAndRemoved") this.checkpoint = undefined;
  }

  /** Throws if podman cannot be asked. */
  async look(desired: () => Desired | undefined): Promise<void> {
    const { observer, host, drain, shuttingDown } = this.world;
    const heard = this.#unseenExit;
    const found = await observer.look(this.name);
    const lastRun = isTracked(this.checkpoint) ? this.checkpoint.startedAt : 0;
    const wasUp = this.checkpoint?.phase === "running" || found.some(({ startedAt }) => startedAt !== lastRun);
    const wentDown = wasUp && !found.some(isAlive);
    if (wentDown && (await host.isShuttingDown())) return shuttingDown();

    const known = this.checkpoint && "container" in this.checkpoint ? this.checkpoint.container : undefined;
    this.containers = rankContainers(found, desired()?.hash, known);
    const [container] = this.containers;
    this.checkpoint = interpret(this.checkpoint, container, {
      now: host.now(),
      boot: host.boot,
      lastBoot: this.#lastBoot,
      lastExit: this.#lastExit,
      justPaused: this.justPaused,
      hasHealthcheck: getHealthcheck(desired(), container?.hash) !== undefined,
      awaited: drain() !== undefined && isJob(this.settings.drain),
    });
    if (this.#unseenExit === heard) this.#unseenExit = undefined;
    this.justPaused = false;
    this.#lastBoot = host.boot;
  }

  /**
   * What a drain does with a container goes by the definition that it was made from: a service that was to become a
   * job would be waited for in vain. `held` is the hash of the container, if there is one.
   */
  adopt({ hash, settings }: WorkloadSpec, held: string | undefined): void {
    this.settings = held === undefined || held === hash ? settings : { ...settings, drain: this.settings.drain };
  }

  /** Carries out a new action. Gives true if that has to wait for a pull. */
  obey({ override: { action } }: WorkloadSpec, canPull: boolean, imageReady: boolean): boolean {
    // With no record, an action is taken as done: doing it twice would be a needless restart.
    this.#action ??= action?.id ?? 0;
    if (!action || action.id <= this.#action) return false;
    if (action.kind === "pull" && !(canPull && imageReady)) return canPull;
    this.checkpoint = carryOut(action.kind, this.checkpoint, this.world.host.now());
    this.#action = action.id;
    this.#isActionNew = true;
    return false;
  }

  noteHealthy({ startedAt }: Container): void {
    if (isTracked(this.checkpoint)) this.checkpoint = { ...this.checkpoint, healthyRun: startedAt };
  }

  noteShutdown(): void {
    this.checkpoint = atShutdown(this.checkpoint, this.world.host.now());
    void this.store();
  }

  async store(): Promise<void> {
    const { journal } = this.world;
    const entry = { checkpoint: this.checkpoint, settings: this.settings, action: this.#action, boot: this.#lastBoot };
    const action = this.#action;
    const isKnown = sameValue(entry, own(journal.value, this.name));
    await (isKnown ? journal.flushed() : journal.set({ ...journal.value, [this.name]: entry }));
    if (!journal.failure && action === this.#action) this.#isActionNew = false;
  }

  /**
   * Writes ahead of an operation, and throws if the operation must not go ahead unrecorded. An agent that restarted
   * would then repeat an action, or mistake its own stop for a user's. A plain start needs no record.
   */
  async storeBefore({ type }: Operation, intent: WorkloadCheckpoint | undefined, isDesired: boolean): Promise<void> {
    const before = this.checkpoint;
    const takesDown = intent !== undefined && intent.phase !== before?.phase && type !== "start";
    this.checkpoint = intent ?? before;
    await this.store();
    if (!isDesired || !(takesDown || this.#isActionNew)) return;
    try {
      await this.world.journal.ensureWritten();
      this.#isActionNew = false;
    } catch (error) {
      if (this.checkpoint === intent) this.checkpoint = before;
      void this.store();
      throw error;
    }
  }

  erase(): void {
    const { [this.name]: _, ...others } = this.world.journal.value;
    void this.world.journal.set(others);
    [this.checkpoint, this.#action] = [undefined, undefined];
  }
}
