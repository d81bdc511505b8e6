import type { Properties } from "../../core/model/properties.ts";

/** The last change that a shard has finished, and how far it is with the batch that ends at `upTo`. */
export type Cursor = { change: number; partial?: { upTo: number; after: string } };

/** A revision that a device has not yet acknowledged. `sweep` sends it again when it is due. */
export type Open = { revision: number; resends: number; dueAt: number };

/** What `ingest` has learnt that bears on a target: new facts, or a revision that the next must be above. */
export type Mark = { facts?: Properties; above?: number };
