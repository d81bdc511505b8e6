import type { AttributeValue, DynamoDBClient } from "@aws-sdk/client-dynamodb";
import * as z from "zod";

export type TableClient = Pick<DynamoDBClient, "send">;

export type Key = { pk: string; sk: string };

/** An item or a key in DynamoDB's wire format. */
export type Attributes = Record<string, AttributeValue>;

export const toAttributes = ({ pk, sk }: Key): Attributes => ({ pk: { S: pk }, sk: { S: sk } });
export const toKey = ({ pk, sk }: Attributes = {}): Key => ({ pk: pk?.S ?? "", sk: sk?.S ?? "" });

/** A sparse global secondary index with only keys. It orders each shard's device items by when they were last written. */
export const activityIndex = { name: "activity", sortKey: "touched" };

/** `stamp` is the time of the write, followed by the start of the item's etag and by the item's hints. */
export const Activity = z.object({ pk: z.string(), sk: z.string(), stamp: z.string() });
export type Activity = z.infer<typeof Activity>;

/**
 * A change can write every target in the fleet within seconds. Those writes are stamped with this prefix, which sorts before
 * every other stamp, so that a reader who follows the change log does not pay for them.
 */
export const byChangePrefix = "-";

export const toStamp = (ms: number): string => Math.max(Math.floor(ms), 0).toString(36).padStart(9, "0");

/** A sort key has at most 1,024 bytes, and hints come from devices. Leaving one out only costs a read. */
const fitting = (hints: readonly string[]): string[] => hints.filter((hint) => /^[\w-]{1,63}$/.test(hint)).slice(0, 10);

export const toWriteStamp = (ms: number, etag: string, hints: readonly string[] = []): string =>
  [toStamp(ms) + etag.slice(0, 6), ...fitting(hints)].join(" ");

export const etagIn = (stamp: string): string => stamp.slice(toStamp(0).length).split(" ")[0] ?? "";
export const hintsIn = (stamp: string): string[] => stamp.split(" ").slice(1);
export const stampTime = (stamp: string): number => Number.parseInt(stamp.slice(0, toStamp(0).length), 36);
