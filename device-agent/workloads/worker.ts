/**
 * The reconcile loop of one workload. Each cycle inspects the workload's containers, asks the planner for the next
 * step, and runs that step to completion. Only one step runs at a time, so operations on a workload never overtake each
 * other. Image pulls and health checks run beside the loop, and wake it when they have a result.
 */

import type { ReasonCode } from "../../core/protocol/reasons.ts";
import type { WorkloadSettings } from "../../core/protocol/workload-spec.ts";
import { sameValue } from "../../core/util/digest.ts";
import { errorMessage } from "../../core/util/errors.ts";
import { sortedUnique } from "../../core/util/records.ts";
import { capTimerDelay } from "../host/timers.ts";
import { CheckpointStore } from "./checkpoint/checkpoint-store.ts";
import type { Container } from "./container.ts";
import { asSupported, type Desired } from "./desired.ts";
import type { ContainerEvent, Usage } from "./engine.ts";
import { FailureRecorder } from "./evidence/failure-recorder.ts";
import { findFailure } from "./evidence/find-failure.ts";
import { KnownSecrets } from "./evidence/known-secrets.ts";
import { getHealthcheck } from "./health/checks.ts";
import { HealthMonitor } from "./health/monitor.ts";
import { ImagePull } from "./image-pull.ts";
import { stopsBeforePull } from "./planner/gates.ts";
import { trackUpdate } from "./planner/interrupted-update.ts";
import { plan } from "./planner/plan.ts";
import { countFailure, retryIn, retryingStatus } from "./planner/retry.ts";
import { staysStopped, summarizeContainer } from "./planner/snapshot.ts";
import { withDelay } from "./planner/statuses.ts";
import {
  createsContainer,
  type Plan,
  type PlanInput,
  type RetryState,
  type WorkerStatus,
  type WorkloadSnapshot,
} from "./planner/types.ts";
import { RemoteDependencies } from "./remote-dependencies.ts";
import { describeRuns } from "./run-details.ts";
import { StepExecutor } from "./step-executor.ts";
import type { WorkerDeps } from "./worker-deps.ts";

const maxCycleRetryMs = 30_000;

export class WorkloadWorker {
  readonly #store: CheckpointStore;
  readonly #executor: StepExecutor;
  readonly #remote: RemoteDependencies;
  readonly #image: ImagePull;
  readonly #health: HealthMonitor;
  readonly #secrets: KnownSecrets;
  readonly #failures: FailureRecorder;

  #desired: Desired | undefined;
  #status: WorkerStatus | undefined;
  /** The part of the snapshot that is refreshed at each plan. */
  #planned: Pick<WorkloadSnapshot, "reserved" | "alive" | "locked" | "awaitsImage">;
  #retries: PlanInput["retries"] = {};
  #unfinishedUpdate: PlanInput["unfinishedUpdate"];
  /** Set while inspecting or planning fails. */
  #cycleFailure: RetryState | undefined;
  #timer: NodeJS.Timeout | undefined;
  #loop: Promise<void> | undefined;
  #needs: "nothing" | "plan" | "inspect" = "nothing";
  #lastPublished: unknown;
  #lastPrunedFor: string[] | undefined;
  #closed = false;
  /** The monotonic time at which the inspection began that the status is based on. */
  inspectedAt = 0;

  constructor(
    readonly name: string,
    private readonly deps: WorkerDeps,
  ) {
    const publish = (): void => this.#publish();
    this.#store = new CheckpointStore(name, deps);
    this.#executor = new StepExecutor(name, deps, this.#store, {
      slotGranted: () => this.wake("plan"),
      delayed: publish,
    });
    this.#remote = new RemoteDependencies((hash) => deps.requestDependencies(name, hash));
    const onPullEnd = (failure?: { error: unknown }): void => {
      this.#retries.pull = failure && this.#recordFailure(this.#retries.pull, failure.error, "ImagePullFailed");
      this.wake("inspect");
    };
    this.#image = new ImagePull(deps.engine, onPullEnd, publish);
    this.#secrets = new KnownSecrets(deps.engine);
    this.#failures = new FailureRecorder(deps, this.#secrets, publish);
    this.#health = new HealthMonitor(deps, this.#secrets, ({ startedAt }, { status }) => {
      if (status === "healthy") this.#store.dispatch({ type: "HealthPassed", startedAt });
      this.wake("inspect");
    });
    const alive = this.#store.checkpoint?.phase === "running";
    this.#planned = { reserved: undefined, alive, locked: false, awaitsImage: false };
    // Every journal entry gets a worker, and nothing else would end that of a job that is no longer in the spec.
    if (this.#store.hasDeparted) this.wake("inspect");
  }

  get container(): Container | undefined {
    return this.#store.containers[0];
  }

  get isWaiting(): boolean {
    return this.#status?.state === "waiting";
  }

  snapshot(): WorkloadSnapshot {
    const desired = this.#desired;
    return {
      name: this.name,
      desired,
      settings: this.#effectiveSettings(),
      status: this.#status,
      staysStopped: staysStopped(desired, this.#store.checkpoint),
      ...this.#planned,
    };
  }

  /**
   * Podman blocks an inspection while it restarts a container, and a wait counts that silence as uptime. A crash is
   * therefore reported as soon as its event arrives, before the planner has seen it.
   */
  reportedStatus(): WorkerStatus | undefined {
    const { containers, hasCrashed, hasInspected } = this.#store;
    if (!this.#status || !hasInspected) return this.#status;
    const status = {
      ...this.#failures.addTo(withDelay(this.#status, this.#executor.delay ?? this.#image.delay)),
      ...describeRuns(containers, hasCrashed, this.#status, asSupported(this.#desired)),
    };
    if (status.state !== "running" || !hasCrashed) return status;
    return { ...status, state: "stopping", run: undefined, health: undefined };
  }

  usage(): Usage {
    const spec = asSupported(this.#desired);
    return {
      workload: this.name,
      images: spec?.images ?? [],
      imageIds: this.container?.startedAt ? this.container.imageIds : [],
      networks: Object.keys(spec?.inputs.networks ?? {}),
      keepsPrevious: this.#store.settings.update !== "delete-first",
    };
  }

  setDesired(desired: Desired | undefined): void {
    if (sameValue(desired, this.#desired)) return;
    const [before, after] = [asSupported(this.#desired), asSupported(desired)];
    const { reserved } = this.#planned;
    const hasNewInputs = desired?.hash !== this.#desired?.hash;
    if (hasNewInputs || before?.override.action?.id !== after?.override.action?.id) {
      this.#retries = {};
      this.#image.reset();
      this.#planned = { ...this.#planned, awaitsImage: after !== undefined && after.hash !== reserved?.hash };
      // The workload is on its way down, so the pull should not wait until the step has ended.
      if (after && this.#unfinishedUpdate && !stopsBeforePull(after.settings)) this.#image.start(after, false);
    }
    const hasNewLogin = this.#retries.pull !== undefined && !sameValue(before?.logins, after?.logins);
    if (hasNewLogin) delete this.#retries.pull;
    const hasNewOverride =
      before?.override.stopped !== after?.override.stopped ||
      !sameValue(before?.override.action, after?.override.action);
    this.#desired = desired;
    if (after) this.#secrets.remember(after);
    // Until the first inspection an outdated container may exist, so an unknown hash counts as a different one.
    if (after) this.#store.updateSettings(after, reserved?.hash ?? "");
    if (hasNewInputs || hasNewLogin || hasNewOverride) this.markPending();
    this.wake("inspect");
  }

  /** Discards the status, so that the control plane does not take it for the result of a newly acknowledged spec. */
  markPending(): void {
    if (!this.#desired && !this.#status && this.#store.hasDeparted) return;
    const hash = this.#desired?.hash ?? this.#status?.hash ?? "";
    this.#status = { hash, state: "pending", digest: this.#status?.digest };
    this.#lastPublished = undefined;
  }

  /** Pass `inspect` if the workload's containers may have changed, and `plan` if only something else has. */
  wake(need: "plan" | "inspect"): void {
    if (this.#needs !== "inspect") this.#needs = need;
    // The loop starts in a microtask, so that every worker has its part of a new spec before any of them plans.
    this.#loop ??= Promise.resolve().then(() => this.#run());
  }

  /** Inspects the workload now. Resolves when the worker has nothing left to do. */
  async refresh(): Promise<void> {
    this.wake("inspect");
    await this.#loop;
  }

  onEvent({ exitCode, ...event }: ContainerEvent): void {
    if (exitCode !== undefined) this.#store.recordExit({ ...event, exitCode });
    if (this.#store.hasCrashed) this.#publish();
    this.wake("inspect");
  }

  onRemoteDependencies(hash: string, met: readonly string[]): void {
    if (this.#remote.onReply(hash, met)) this.wake("inspect");
  }

  /** Resolves to the workload's containers once the step that is in progress, if any, has finished. */
  async close(shuttingDown: boolean): Promise<readonly Container[]> {
    this.#closed = true;
    this.#image.cancel();
    this.#health.stop();
    this.#failures.stop();
    this.#remote.stop();
    clearTimeout(this.#timer);
    if (shuttingDown) this.#store.recordShutdown();
    await this.#loop;
    return this.#store.containers;
  }

  async #run(): Promise<void> {
    while (this.#needs !== "nothing" && !this.#closed) {
      const mustInspect = this.#needs === "inspect" || this.#cycleFailure !== undefined;
      this.#needs = "nothing";
      clearTimeout(this.#timer);
      let failureCode: ReasonCode = "PodmanUnavailable";
      try {
        const began = this.deps.host.monotonicMs();
        if (mustInspect) await this.#inspect();
        if (this.#closed) break;
        failureCode = "OperationFailed";
        await this.#advance();
        if (mustInspect) this.inspectedAt = began;
        this.#cycleFailure = undefined;
      } catch (error) {
        if (!this.#closed) this.#retryCycleLater(error, failureCode);
      }
    }
    this.#loop = undefined;
    if (!this.#status && !this.#closed) this.deps.onFinished(this.name);
  }

  async #inspect(): Promise<void> {
    await this.#store.inspect(() => this.#desired);
    // Pruning follows the inspection, so that a container's files are deleted only after podman has removed it.
    const hashes = sortedUnique([...this.#store.containers, this.#desired ?? []].flat().map(({ hash }) => hash));
    if (sameValue(hashes, this.#lastPrunedFor) || this.#closed) return;
    this.#lastPrunedFor = hashes;
    await this.deps.engine
      .pruneWorkspaces(this.name, hashes)
      .catch((error) => this.deps.log(`${this.name}: ${errorMessage(error)}`));
  }

  /** While the agent cannot tell which containers exist or what to do with them, it creates and removes nothing. */
  #retryCycleLater(error: unknown, code: ReasonCode): void {
    const failure = this.#recordFailure(this.#cycleFailure, error, code);
    this.#cycleFailure = failure;
    this.#executor.releaseSlot();
    const hash = this.#desired?.hash ?? this.#status?.hash ?? "";
    this.#status = retryingStatus({ hash, state: "retrying", drain: this.deps.getDrain() && "waiting" }, failure);
    this.#publish();
    this.#wakeIn(Math.min(retryIn(failure, this.deps.host.monotonicMs()), maxCycleRetryMs));
  }

  async #advance(): Promise<void> {
    const input = this.#preparePlanInput();
    const next = plan(input);
    // A restarted agent would apply an unrecorded action again, so one that needs no step is not done until it is saved.
    // A drain does not wait for that, because nothing starts during it.
    if (input.desired && !input.drain && !next?.step && this.#store.hasUnsavedAction) {
      await this.#store.saveOrThrow();
      return this.wake("inspect");
    }
    this.#adoptPlan(next, input);
    const hasSlot = this.#executor.claimSlot(next?.step);
    if (hasSlot) this.#unfinishedUpdate = trackUpdate(next, input);
    if (!next) return this.#store.deleteEntry();
    const { step, wakeIn, status } = next;
    if (wakeIn !== undefined) this.#wakeIn(wakeIn);
    if (status.state === "running") this.#retries = {};
    if (!step || !hasSlot) return void this.#store.save();

    this.#needs = "inspect";
    // A new spec replaces this object, so a failure of this step does not count against the new spec.
    const retries = this.#retries;
    try {
      if (await this.#executor.execute(step, () => this.#desired !== undefined)) delete retries[step.retryKey];
    } catch (error) {
      retries[step.retryKey] = this.#recordFailure(retries[step.retryKey], error, "OperationFailed");
      // The create may have failed because someone pruned the image.
      if (createsContainer(step.operation)) this.#image.reset();
    }
  }

  /** Brings the settings, the checkpoint and the health checks up to date with the spec and the last inspection. */
  #preparePlanInput(): PlanInput {
    const { host, getDrain, getPeers } = this.deps;
    const [store, desired] = [this.#store, this.#desired];
    const [container, ...strays] = store.containers;
    const [spec, drain] = [asSupported(desired), getDrain()];
    if (spec) store.updateSettings(spec, container?.hash);
    const mustPull = spec !== undefined && store.applyPendingAction(spec, !drain, this.#image.ready);
    const isRestoredJob = spec !== undefined && store.applyRollback(spec);
    const imageReady = this.#image.ready || isRestoredJob;
    this.#health.sync(container, store.checkpoint, getHealthcheck(desired, container));
    this.#failures.observe(findFailure(container, store.checkpoint, this.#health.health, host.now()), this.#status);
    this.#planned = { ...summarizeContainer(container), awaitsImage: this.#planned.awaitsImage && !imageReady };
    return {
      name: this.name,
      desired,
      settings: this.#effectiveSettings(),
      container,
      strays,
      checkpoint: store.checkpoint,
      health: this.#health.health,
      imageReady,
      mustPull,
      isRestoredJob,
      unfinishedUpdate: this.#unfinishedUpdate,
      retries: this.#retries,
      peers: getPeers(),
      drain,
      ages: store.measureAges(),
      now: host.now(),
      monotonicNow: host.monotonicMs(),
    };
  }

  /** Applies everything in a plan except its step. */
  #adoptPlan(next: Plan | undefined, { desired, settings, mustPull }: PlanInput): void {
    const spec = asSupported(desired);
    const operation = next?.step?.operation;
    this.#status = next?.status;
    const creating = operation && createsContainer(operation) ? operation.spec : undefined;
    const reserved = creating ? { ...creating.claims, hash: creating.hash } : this.#planned.reserved;
    this.#planned = { ...this.#planned, reserved, awaitsImage: next?.image !== undefined };
    this.#remote.pollWhileWaiting(settings, this.isWaiting ? spec?.hash : undefined);
    this.#publish();
    if (next?.image === "pull" && spec) this.#image.start(spec, mustPull);
    else this.#image.cancel();
  }

  #effectiveSettings(): WorkloadSettings {
    const [container, hash] = [this.container, this.#desired?.hash];
    const hasStarted = container !== undefined && container.hash === hash && container.startedAt > 0;
    return this.#remote.omitSatisfied(this.#store.settings, hash ?? "", hasStarted);
  }

  #recordFailure(last: RetryState | undefined, error: unknown, code: ReasonCode): RetryState {
    this.deps.log(`${this.name}: ${errorMessage(error)}`);
    return countFailure(last, error, code, this.deps.host.monotonicMs());
  }

  #wakeIn(ms: number): void {
    // Node truncates a fractional delay, which would wake the loop just too early.
    this.#timer = setTimeout(() => this.wake("inspect"), capTimerDelay(Math.ceil(ms)));
  }

  #publish(): void {
    const visible = [this.#status, this.reportedStatus(), this.#planned, this.usage(), this.#effectiveSettings()];
    if (sameValue(visible, this.#lastPublished)) return;
    this.#lastPublished = visible;
    this.deps.onChange();
  }
}
