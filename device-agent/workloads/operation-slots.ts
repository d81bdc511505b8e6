/**
 * Limits how many podman operations run at once. Each podman process takes some 40 MB, so 200 would exhaust a gateway.
 *
 * A workload waits here for a slot, and not with its operation. It plans again once it has the slot, because its
 * target may have changed meanwhile.
 */
import type { Operation } from "./planner/types.ts";

/** Stops mostly wait for the container, so they have a limit of their own. */
export type SlotKind = "start" | "stop";

export type Slot = { kind: SlotKind; isGranted: boolean; release(): void };

const kinds: Record<Operation["type"], SlotKind | undefined> = {
  run: "start",
  create: "start",
  start: "start",
  initOnly: "start",
  stop: "stop",
  remove: "stop",
  cleanup: undefined,
  rename: undefined,
};

export function slotKindFor(operation: Operation): SlotKind | undefined {
  return kinds[operation.type];
}

export class OperationSlots {
  /** In order of request, so the first of each kind are the granted ones. */
  readonly #requests = new Map<Slot, () => void>();

  constructor(private readonly limits: Record<SlotKind, number>) {}

  /** `onGranted` is called only if the slot is not granted at once. Releasing a slot also withdraws a request. */
  request(kind: SlotKind, onGranted: () => void): Slot {
    const isGranted = this.#ofKind(kind).length < this.limits[kind];
    const slot: Slot = { kind, isGranted, release: () => this.#release(slot) };
    this.#requests.set(slot, onGranted);
    return slot;
  }

  #ofKind(kind: SlotKind): Slot[] {
    return [...this.#requests.keys()].filter((slot) => slot.kind === kind);
  }

  #release(slot: Slot): void {
    this.#requests.delete(slot);
    const next = this.#ofKind(slot.kind)[this.limits[slot.kind] - 1];
    if (!next || next.isGranted) return;
    next.isGranted = true;
    this.#requests.get(next)?.();
  }
}
