import type * as z from "zod";
import type { Key } from "./attributes.ts";

/** Describes one kind of item in the table: how it is parsed, written and migrated. */
export type ItemKind<T> = {
  /** Parses the stored JSON of the current format. */
  schema: z.ZodType<T>;
  /** The inverse of `schema`, if the stored field names differ from those in the code. */
  serialize?(value: T): unknown;
  /** `migrations[0]` turns format 1 into format 2, and so on. Items are migrated as they are read. */
  migrations?: readonly ((stored: unknown) => unknown)[];
  /** Replaces a damaged item, for kinds where a safe value exists. */
  fallback?: T;
  /** Each write is listed in the table's index of recent activity. */
  isTracked?: boolean;
  /** Returns a few names that the index lists with the item, so that a reader can tell whether it is worth reading. */
  activityHint?(value: T): readonly string[];
  /** A larger body is stored in slices, which readers cache. This suits an item that is read far more often than written. */
  maxInlineBytes?: number;
};

/** `stampPrefix` lists a write in its own part of the index of recent activity. */
export type TypedKey<T> = Key & { kind: ItemKind<T>; stampPrefix?: string };

/** The sort keys from `first` to `last`, inclusive. A read that `mayBeStale` costs half. */
export type Range = { pk: string; first: string; last: string; mayBeStale?: boolean; newestFirst?: boolean };
export type TypedRange<T> = Range & { kind: ItemKind<T> };

/** `etag` is the digest of the stored text, and is what a conditional write compares. */
export type Item<T> = { key: TypedKey<T>; body: T; etag: string };

/** An item that has not been parsed. `text` is undefined if part of it is missing. */
export type RawItem = { key: Key; etag: string; format: number; text: string | undefined; isSliced?: boolean };

export class DamagedItemError extends Error {
  override name = "DamagedItemError";
}

/** A newer release wrote the item, as happens during a deployment of the stack. It must not be overwritten. */
export class NewerFormatError extends DamagedItemError {}

export function currentFormat({ migrations = [] }: ItemKind<unknown>): number {
  return migrations.length + 1;
}

export function serializeItem<T>(kind: ItemKind<T>, body: T): unknown {
  return kind.serialize ? kind.serialize(body) : body;
}

function parseBody<T>(kind: ItemKind<T>, { key, format, text }: RawItem): T {
  const name = `the item ${key.pk} ${key.sk}`;
  if (format > currentFormat(kind))
    throw new NewerFormatError(`${name} has format ${format}, which needs a newer release of Drover`);
  try {
    const migrations = kind.migrations?.slice(format - 1) ?? [];
    return kind.schema.parse(migrations.reduce((stored: unknown, migrate) => migrate(stored), JSON.parse(text ?? "")));
  } catch (cause) {
    if (kind.fallback !== undefined) return kind.fallback;
    throw new DamagedItemError(`${name} is damaged`, { cause });
  }
}

/** Throws a DamagedItemError if the item cannot be parsed and its kind has no fallback. */
export function parseItem<T>(kind: ItemKind<T>, raw: RawItem): Item<T> {
  return { key: { pk: raw.key.pk, sk: raw.key.sk, kind }, etag: raw.etag, body: parseBody(kind, raw) };
}
