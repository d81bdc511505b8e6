import type { Properties } from "../../core/documents/properties.ts";

/** The last change that a shard has finished, and how far it is with the batch that ends at `upTo`. */
export type Cursor = { change: number; partial?: { upTo: number; after: string } };

/** A revision that a device has not yet acknowledged. `sweep` sends it again when it is due. */
export type PendingDelivery = { revision: number; resends: number; dueAt: number };

/** Asks `sweep` to compare a device's online status with the broker's, once a presence event has put it in doubt. */
export type ConnectionCheck = Omit<PendingDelivery, "revision">;

/** What `ingest` has learnt that bears on a target: new facts, or a revision that the next must be above. */
export type RecomputeRequest = {
  facts?: Properties;
  above?: number;
  /** The device is being deleted, and has reported that its last container is gone. */
  emptied?: boolean;
};

/** A certificate that no longer belongs to a device. */
export type Revocation = { certificateId: string; thing: string };
