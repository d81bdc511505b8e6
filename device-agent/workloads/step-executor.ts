import { capTimerDelay } from "../host/timers.ts";
import type { CheckpointStore } from "./checkpoint/checkpoint-store.ts";
import { type SlotKind, slotKindFor } from "./operation-slots.ts";
import { type Blocker, createsContainer, type Step } from "./planner/types.ts";
import type { Slot } from "./slot-pool.ts";
import type { WorkerDeps } from "./worker-deps.ts";

/** An operation has stalled if it takes this long, not counting the time that a container may take to stop. */
const stallMs = 20_000;
/** A shorter wait for a slot is normal, and not worth a report. */
const longWaitMs = 10_000;
/** A stop that takes longer than this is waiting for the container, and uses no CPU meanwhile. */
const slowStopMs = 1000;

/** Runs one workload's steps. It takes a slot and the update lock, saves the intent, and then calls podman. */
export class StepExecutor {
  /** Says why the current step is taking unusually long. */
  delay: Blocker | undefined;
  /** A slot that `isReserved` was taken before a stop, and is kept for the steps that start the workload again. */
  #claim: { kind: SlotKind; slot: Slot; isReserved?: boolean } | undefined;
  #timers: NodeJS.Timeout[] = [];

  constructor(
    private readonly name: string,
    private readonly deps: WorkerDeps,
    private readonly store: CheckpointStore,
    private readonly on: { slotGranted(): void; delayed(): void },
  ) {}

  /** Requests the slot that the step needs, and releases any other. Returns false while the step has to wait for it. */
  claimSlot(step: Step | undefined): boolean {
    const kind = step && slotKindFor(step);
    if (this.#claim?.kind !== kind) {
      this.#clearDelay();
      this.#claim?.slot.release();
      this.#claim = kind && { kind, slot: this.deps.slots.request(kind, this.on.slotGranted) };
      const message = "waiting for other podman operations to finish";
      if (this.#claim?.slot.isGranted === false)
        this.#after(longWaitMs, () => this.#setDelay({ reason: "WaitingForPodman", message }));
    }
    return this.#claim?.slot.isGranted ?? true;
  }

  releaseSlot(): void {
    this.claimSlot(undefined);
  }

  /** Returns false, having done nothing, if the workload took its update lock first. Throws if the step fails. */
  async execute(step: Step, isDesired: () => boolean): Promise<boolean> {
    const { engine, observer, log } = this.deps;
    const { operation } = step;
    const creates = createsContainer(operation);
    if (this.#claim && step.reservesStart) this.#claim.isReserved = true;
    this.#watchForStall(step);
    try {
      if (step.lock && !(await engine.lock(step.lock))) return false;
      await this.store.writeAhead(step, isDesired());
      log(`${this.name}: ${operation.type}`);
      const id = await engine.perform(this.name, operation);
      this.store.dispatch({ type: "OperationDone", operation: operation.type });
      if (id) observer.track({ id, workload: this.name });
      else if (creates) observer.invalidate();
      return true;
    } catch (error) {
      // A create that failed may still have left a container behind.
      if (creates) observer.invalidate();
      throw error;
    } finally {
      this.#clearDelay();
      if (this.#claim?.isReserved) this.#claim.slot.setAside(undefined);
      else this.releaseSlot();
    }
  }

  /** A stalled operation keeps running until its deadline, because the first start of a large image can take minutes. */
  #watchForStall({ operation, reservesStart }: Step): void {
    const slot = this.#claim?.slot;
    const limitMs = stallMs + ("timeout" in operation ? operation.timeout * 1000 : 0);
    this.#clearDelay();
    if (reservesStart) this.#after(slowStopMs, () => slot?.setAside("stopping"));
    this.#after(limitMs, () => {
      const verb = operation.type === "initOnly" ? "init" : operation.type;
      const message = `podman has not finished the ${verb} after ${limitMs / 1000} s`;
      this.deps.log(`${this.name}: ${message}`);
      this.#setDelay({ reason: "OperationStalled", message });
      slot?.setAside("stalled");
    });
  }

  #after(ms: number, action: () => void): void {
    this.#timers.push(setTimeout(action, capTimerDelay(ms)).unref());
  }

  #setDelay(delay: Blocker | undefined): void {
    if (delay === this.delay) return;
    this.delay = delay;
    this.on.delayed();
  }

  #clearDelay(): void {
    for (const timer of this.#timers.splice(0)) clearTimeout(timer);
    this.#setDelay(undefined);
  }
}
