import type { WorkloadSettings } from "../../core/protocol/workload-spec.ts";
import { sameValue } from "../../core/util/digest.ts";
import { errorMessage } from "../../core/util/errors.ts";
import { sortedUnique } from "../../core/util/records.ts";
import { CheckpointStore } from "./checkpoint/checkpoint-store.ts";
import { type Container, isAlive, runId } from "./container.ts";
import { asSupported, type Desired, getHealthcheck } from "./desired.ts";
import type { ContainerEvent, Usage } from "./engine.ts";
import { initialHealth } from "./health/health.ts";
import { HealthMonitor } from "./health/monitor.ts";
import { ImagePull } from "./image-pull.ts";
import { type Slot, type SlotKind, slotKindFor } from "./operation-slots.ts";
import { plan } from "./planner/plan.ts";
import { retryIn, retrying } from "./planner/retry.ts";
import type { Plan, PlanInput, RetryState, Step, WorkerStatus, WorkloadSnapshot } from "./planner/types.ts";
import { RemoteDependencies } from "./remote-dependencies.ts";
import type { WorkerDeps } from "./worker-deps.ts";

/** One workload's loop of look, plan and step. It takes one step at a time, so none can overtake another. */
export class WorkloadWorker implements WorkloadSnapshot {
  desired: Desired | undefined;
  status: WorkerStatus | undefined;
  reserved: WorkloadSnapshot["holds"];
  alive: boolean;
  locked = false;
  awaitsImage = false;
  readonly record: CheckpointStore;

  readonly remote: RemoteDependencies;

  readonly #image: ImagePull;
  #health: HealthMonitor | undefined;
  #setbacks: PlanInput["setbacks"] = {};
  #blind: RetryState | undefined;
  #slot: Slot | undefined;
  #timer: NodeJS.Timeout | undefined;
  #loop: Promise<void> | undefined;
  #needs: "nothing" | "plan" | "look" = "nothing";
  #announced: unknown;
  #tidied: unknown;
  #closed = false;

  constructor(
    readonly name: string,
    private readonly world: WorkerDeps,
  ) {
    this.record = new CheckpointStore(name, world);
    this.remote = new RemoteDependencies((hash) => world.ask(name, hash));
    this.alive = this.record.checkpoint?.phase === "running";
    this.#image = new ImagePull(world.engine, (failure) => {
      this.#setbacks.pull = failure && this.#setbackAfter(this.#setbacks.pull, failure.error);
      this.wake("look");
    });
  }

  get settings(): WorkloadSettings {
    const { container, desired } = this;
    const hasStarted = container !== undefined && container.hash === desired?.hash && container.startedAt > 0;
    return this.remote.gating(this.record.settings, desired?.hash ?? "", hasStarted);
  }

  get container(): Container | undefined {
    return this.record.containers[0];
  }

  /** A wait takes silence for a run that lasts, and podman answers no look until it has restarted a container. */
  get reported(): WorkerStatus | undefined {
    const { status, record } = this;
    if (status?.state !== "running" || !record.hasCrashed) return status;
    return { ...status, state: "stopping", run: undefined, health: undefined };
  }

  /** `unsettled` says that the device's drain has changed. */
  want(desired: Desired | undefined, unsettled: boolean): void {
    const [before, after] = [asSupported(this.desired), asSupported(desired)];
    if (sameValue(desired, this.desired) && !unsettled) return;
    const hasNewInputs = desired?.hash !== this.desired?.hash;
    if (hasNewInputs || before?.override.action?.id !== after?.override.action?.id) {
      this.#setbacks = {};
      this.#image.forget();
      this.awaitsImage = after !== undefined && after.hash !== this.reserved?.hash;
    }
    const hasNewLogin = this.#setbacks.pull !== undefined && !sameValue(before?.logins, after?.logins);
    if (hasNewLogin) delete this.#setbacks.pull;
    const isReordered =
      before?.override.stopped !== after?.override.stopped ||
      !sameValue(before?.override.action, after?.override.action);
    this.desired = desired;
    // Before the first look at podman, any container may be there.
    if (after) this.record.adopt(after, this.reserved?.hash ?? "");
    // The target is about to be acknowledged, and the old status must not pass for an answer to it.
    if (hasNewInputs || hasNewLogin || isReordered || unsettled) this.markPending();
    this.wake("look");
  }

  markPending(): void {
    this.status = {
      hash: this.desired?.hash ?? this.status?.hash ?? "",
      state: "pending",
      digest: this.status?.digest,
    };
    this.#announced = undefined;
  }

  usage(): Usage {
    const spec = asSupported(this.desired);
    return {
      workload: this.name,
      images: spec?.images ?? [],
      imageIds: this.container?.startedAt ? this.container.imageIds : [],
      networks: Object.keys(spec?.inputs.networks ?? {}),
      keepsPrevious: this.settings.update !== "delete-first",
    };
  }

  /** `look` if its containers may have changed, and `plan` if only something around them has. */
  wake(need: "plan" | "look"): void {
    if (this.#needs !== "look") this.#needs = need;
    // Not at once, so that every queue has its part of a new target before any of them plans.
    this.#loop ??= Promise.resolve().then(() => this.#run());
  }

  hear({ exitCode, ...event }: ContainerEvent): void {
    if (exitCode !== undefined) this.record.noteExit({ ...event, exitCode });
    if (this.record.hasCrashed) this.#announce();
    this.wake("look");
  }

  /** Resolves when the step under way, if any, is done. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#image.cancel();
    this.#health?.end();
    this.remote.stop();
    clearTimeout(this.#timer);
    await this.#loop;
  }

  async #run(): Promise<void> {
    while (this.#needs !== "nothing" && !this.#closed) {
      const mustLook = this.#needs === "look" || this.#blind !== undefined;
      this.#needs = "nothing";
      clearTimeout(this.#timer);
      if (mustLook) await this.#look();
      if (this.#closed) break;
      if (this.#blind) this.#stayPut(this.#blind);
      else await this.#advance();
    }
    this.#loop = undefined;
    if (!this.status && !this.#closed) this.world.finished(this.name);
  }

  async #look(): Promise<void> {
    try {
      await this.record.look(() => this.desired);
      this.#blind = undefined;
    } catch (error) {
      this.#blind = this.#setbackAfter(this.#blind, error);
      return;
    }
    // Only now, so that a container's files go after podman has removed it.
    const hashes = sortedUnique([...this.record.containers, this.desired ?? []].flat().map(({ hash }) => hash));
    if (sameValue(hashes, this.#tidied) || this.#closed) return;
    this.#tidied = hashes;
    await this.world.engine
      .tidy(this.name, hashes)
      .catch((error) => this.world.log(`${this.name}: ${errorMessage(error)}`));
  }

  /** Not knowing what is there is no reason to create or remove anything. */
  #stayPut(blind: RetryState): void {
    this.#claimSlot(undefined);
    const hash = this.desired?.hash ?? this.status?.hash ?? "";
    this.status = retrying({ hash, state: "retrying", drain: this.world.drain() && "waiting" }, blind);
    this.#announce();
    this.#wakeIn(Math.min(retryIn(blind, this.world.host.now()), 30_000));
  }

  #plan(): Plan | undefined {
    const { record, desired, name } = this;
    const [container, ...strays] = record.containers;
    const [spec, drain] = [asSupported(desired), this.world.drain()];
    if (spec) record.adopt(spec, container?.hash);
    const { settings } = this;
    const mustPull = spec !== undefined && record.obey(spec, !drain, this.#image.ready);
    this.#watchHealth(container);
    this.reserved = container && { name: container.name, ports: container.ports, hash: container.hash };
    this.alive = isAlive(container);
    this.locked = container?.locked ?? false;
    this.awaitsImage &&= !this.#image.ready;

    const known = {
      name,
      desired,
      settings,
      container,
      strays,
      checkpoint: record.checkpoint,
      health: this.#health?.health,
    };
    const next = plan({
      ...known,
      imageReady: this.#image.ready,
      mustPull,
      retries: this.#setbacks,
      peers: this.world.peers(),
      drain,
      now: this.world.host.now(),
    });
    this.awaitsImage = next?.image !== undefined;
    this.status = next?.status;
    this.remote.waitFor(settings, this.status?.state === "waiting" ? spec?.hash : undefined);
    const operation = next?.step?.operation;
    if (operation?.type === "run" || operation?.type === "create") {
      this.reserved = { ...operation.spec.claims, hash: operation.spec.hash };
    }
    this.#announce();
    if (next?.image === "pull" && spec) this.#image.begin(spec, mustPull);
    else this.#image.cancel();
    return next;
  }

  /** Gives up any other slot. Returns false while it has to wait, and wakes the loop when its turn comes. */
  #claimSlot(kind: SlotKind | undefined): boolean {
    if (this.#slot?.kind !== kind) {
      this.#slot?.release();
      this.#slot = kind && this.world.slots.request(kind, () => this.wake("plan"));
    }
    return this.#slot?.isGranted ?? true;
  }

  async #advance(): Promise<void> {
    const next = this.#plan();
    const mayStep = this.#claimSlot(next?.step && slotKindFor(next.step.operation));
    if (!next) return this.record.erase();
    const { step, wakeIn, status } = next;
    if (wakeIn !== undefined) this.#wakeIn(wakeIn);
    if (status.state === "running") this.#setbacks = {};
    if (!step || !mayStep) return void this.record.store();

    this.#needs = "look";
    // A newer target starts a new record of failures, so that one of this step does not count against it.
    const retries = this.#setbacks;
    try {
      if (step.lock && !(await this.world.engine.lock(step.lock))) return;
      await this.#perform(step);
      delete retries[step.retryKey];
    } catch (error) {
      retries[step.retryKey] = this.#setbackAfter(retries[step.retryKey], error);
      if (step.operation.type !== "run" && step.operation.type !== "create") return;
      // It may have left a container, or found the image pruned.
      this.world.observer.doubt();
      this.#image.forget();
    } finally {
      this.#claimSlot(undefined);
    }
  }

  async #perform({ operation, intent }: Step): Promise<void> {
    const { engine, observer, log } = this.world;
    const creates = operation.type === "run" || operation.type === "create";
    if (creates) this.record.noteCreate();
    // A workload that has left the target is removed even if nothing can be written, as that may free the disk.
    await this.record.storeBefore(operation, intent, this.desired !== undefined);
    log(`${this.name}: ${operation.type}`);
    const id = await engine.perform(this.name, operation);
    this.record.justPaused = operation.type === "initOnly";
    if (id) observer.note({ id, workload: this.name });
    else if (creates) observer.doubt();
  }

  #watchHealth(container: Container | undefined): void {
    const { checkpoint } = this.record;
    const check = getHealthcheck(this.desired, container?.hash);
    const isUp = container?.state === "running" && checkpoint?.phase === "running";
    if (!isUp || !check || this.#health?.run !== runId(container)) {
      this.#health?.end();
      this.#health = undefined;
    }
    if (!isUp || !check) return;
    const health = initialHealth(checkpoint.healthyRun === container.startedAt);
    this.#health ??= new HealthMonitor(this.world.engine, container, check, health, ({ status }) => {
      if (status === "healthy") this.record.noteHealthy(container);
      this.wake("look");
    });
  }

  #setbackAfter(last: RetryState | undefined, error: unknown): RetryState {
    const reason = errorMessage(error);
    this.world.log(`${this.name}: ${reason}`);
    return { failures: (last?.failures ?? 0) + 1, reason, at: this.world.host.now() };
  }

  #wakeIn(ms: number): void {
    this.#timer = setTimeout(() => this.wake("look"), Math.min(ms, 2 ** 31 - 1));
  }

  #announce(): void {
    const seen = [
      this.status,
      this.reported,
      this.reserved,
      this.alive,
      this.locked,
      this.awaitsImage,
      this.usage(),
      this.settings,
    ];
    if (sameValue(seen, this.#announced)) return;
    this.#announced = seen;
    this.world.changed(this.name);
  }
}
