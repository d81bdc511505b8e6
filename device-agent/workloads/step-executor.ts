import type { CheckpointStore } from "./checkpoint/checkpoint-store.ts";
import { type Slot, slotKindFor } from "./operation-slots.ts";
import { createsContainer, type Step } from "./planner/types.ts";
import type { WorkerDeps } from "./worker-deps.ts";

/** Runs one workload's steps. It takes a slot and the update lock, saves the intent, and then calls podman. */
export class StepExecutor {
  #slot: Slot | undefined;

  constructor(
    private readonly name: string,
    private readonly deps: WorkerDeps,
    private readonly store: CheckpointStore,
    private readonly onSlotGranted: () => void,
  ) {}

  /** Requests the slot that the step needs, and releases any other. Returns false while the step has to wait for it. */
  claimSlot(step: Step | undefined): boolean {
    const kind = step && slotKindFor(step.operation);
    if (this.#slot?.kind !== kind) {
      this.#slot?.release();
      this.#slot = kind && this.deps.slots.request(kind, this.onSlotGranted);
    }
    return this.#slot?.isGranted ?? true;
  }

  releaseSlot(): void {
    this.claimSlot(undefined);
  }

  /** Returns false, having done nothing, if the workload took its update lock first. Throws if the step fails. */
  async execute(step: Step, isDesired: () => boolean): Promise<boolean> {
    const { engine, observer, log } = this.deps;
    const { operation } = step;
    const creates = createsContainer(operation);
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
      this.releaseSlot();
    }
  }
}
