/**
 * Lists the devices whose records have been written lately, so that a reader can follow a fleet without reading it again.
 *
 * An entry can appear in the index late, so readers ask for some time before their last look, and recognize the entries
 * that they have seen by their stamps. Nothing is decided on an entry itself: it only says which record to read.
 */
import { compareText } from "../../core/util/records.ts";
import { type Activity, byChangePrefix } from "./attributes.ts";
import { type DevicePart, deviceNameFromKey, partition } from "./keys.ts";
import type { Store } from "./store.ts";

export type DeviceActivity = Activity & { name: string; part: DevicePart };

/** DynamoDB gives these answers for an index that does not exist, or that it is still filling. */
const isIndexMissing = (error: unknown): boolean =>
  error instanceof Error && /^(Validation|ResourceNotFound)Exception$/.test(error.name) && /index/i.test(error.message);

type ActivityQuery = {
  since: number;
  limit: number;
  after?: Activity;
  /** Lists the targets that changes have written too, which takes a second query. */
  withChanges?: boolean;
};

/** Returns undefined if the table lacks the index, as one that is restored from a backup of release 0.1.0 does. */
export async function readShardActivity(
  { table }: Store,
  shard: number,
  { since, limit, after, withChanges }: ActivityQuery,
): Promise<DeviceActivity[] | undefined> {
  const prefixes = withChanges ? ["", byChangePrefix] : [""];
  try {
    const parts = await Promise.all(prefixes.map((one) => table.activity(partition(shard), since, limit, after, one)));
    const entries = parts.flat().sort((a, b) => compareText(a.stamp, b.stamp));
    return entries.slice(0, limit).map((entry) => ({
      ...entry,
      name: deviceNameFromKey(entry),
      part: entry.sk.split("#")[2] as DevicePart,
    }));
  } catch (error) {
    if (isIndexMissing(error)) return undefined;
    throw error;
  }
}
