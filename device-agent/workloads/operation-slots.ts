/**
 * Limits how many operations on containers run at once.
 *
 * A worker queues for a slot, not for a particular operation. It plans again once it has the slot, because the spec may
 * have changed meanwhile.
 */
import type { Operation, Step } from "./planner/types.ts";
import { type Slot, SlotPool } from "./slot-pool.ts";

/** Stops spend most of their time waiting for the container, so they have a separate limit. */
export type SlotKind = "start" | "stop";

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

const maxStalledOperations = 8;

export function slotKindFor({ operation, reservesStart }: Step): SlotKind | undefined {
  return reservesStart ? "start" : kinds[operation.type];
}

export class OperationSlots {
  readonly #pools: Record<SlotKind, SlotPool>;

  constructor({ start, stop }: Record<SlotKind, number>) {
    this.#pools = {
      start: new SlotPool(start, { stalled: maxStalledOperations, stopping: stop }),
      stop: new SlotPool(stop, { stalled: maxStalledOperations }),
    };
  }

  /** `onGranted` is called only if the slot is not granted at once. */
  request(kind: SlotKind, onGranted: () => void): Slot {
    return this.#pools[kind].request(onGranted);
  }
}
