/**
 * Limits how many podman operations run at once. Each podman process takes about 40 MB, so 200 of them would exhaust a
 * gateway's memory.
 *
 * A worker queues for a slot, not for a particular operation. It plans again once it has the slot, because the spec may
 * have changed meanwhile.
 */
import type { Operation } from "./planner/types.ts";

/** Stops spend most of their time waiting for the container, so they have a separate limit. */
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
  /** The map is in request order, so the first slots of each kind are the granted ones. */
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
