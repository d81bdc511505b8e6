import type { BatchGetItemInput, QueryInput } from "@aws-sdk/client-dynamodb";
import { LRUCache } from "lru-cache";
import { type Key, keyOf } from "../functions/store/attributes.ts";
import { type Database, writtenBy } from "./database.ts";

type Read = { covers(key: Key): boolean; reply: Promise<object> };

function coverOf(input: QueryInput & Partial<BatchGetItemInput>): Read["covers"] {
  const named = Object.values(input.RequestItems ?? {}).flatMap(({ Keys = [] }) => Keys.map(keyOf));
  if (named.length > 0) return (key) => named.some(({ pk, sk }) => pk === key.pk && sk === key.sk);
  const [pk, first, last] = [":pk", ":first", ":last"].map((name) => input.ExpressionAttributeValues?.[name]?.S);
  // A query of another shape is forgotten at every write.
  if (pk === undefined || first === undefined || last === undefined) return () => true;
  return (key) => key.pk === pk && key.sk >= first && key.sk <= last;
}

/**
 * Answers a read as before until an item that it covers is written, as commands and waits keep asking the same of
 * sixteen shards. That is still a consistent read, because this process is the table's only writer.
 */
export function rememberingReads(database: Database): Database {
  const reads = new LRUCache<string, Read>({ max: 128 });
  const writing = new Set<Key[]>();

  return (action, input) => {
    const keys = writtenBy(action, input).map(keyOf);
    if (keys.length > 0) {
      for (const [id, { covers }] of [...reads]) if (keys.some(covers)) reads.delete(id);
      writing.add(keys);
      return database(action, input).finally(() => writing.delete(keys));
    }
    if (action !== "Query" && action !== "BatchGetItem") return database(action, input);

    const id = JSON.stringify(input);
    const known = reads.get(id);
    if (known) return known.reply;
    const read = { covers: coverOf(input as QueryInput), reply: database(action, input) };
    // During a write it may see either value.
    if (![...writing].flat().some(read.covers)) reads.set(id, read);
    read.reply.catch(() => reads.delete(id));
    return read.reply;
  };
}
