import { LRUCache } from "lru-cache";
import * as z from "zod";
import { digestText } from "../../core/util/digest.ts";
import type { Item, ItemKind, TypedKey, TypedRange } from "./item-kind.ts";

/** The largest body that an item holds itself. It is well under DynamoDB's 400 KB, so a device's items fit in one page. */
export const maxInlineBytes = 200_000;

const slice: ItemKind<string> = { schema: z.string(), fallback: "" };

export const sliceRange = (digest: string): TypedRange<string> => ({
  kind: slice,
  pk: `overflow#${digest}`,
  first: "0000",
  last: "9999",
});

type SliceTable = {
  put(key: TypedKey<string>, body: string, rank?: number): Promise<unknown>;
  all(range: TypedRange<string>): Promise<Item<string>[]>;
};

/** Stores large bodies in slices, under their own digest. The slices are written first, so the item still changes atomically. */
export class Overflow {
  readonly #cache = new LRUCache<string, string>({ maxSize: 32_000_000, sizeCalculation: (text) => text.length });

  constructor(private readonly table: SliceTable) {}

  async write(digest: string, text: string, rank: number | undefined): Promise<void> {
    const data = Buffer.from(text).toString("base64");
    // JSON adds two quotes to each slice.
    const size = maxInlineBytes - 2;
    for (let i = 0; i * size < data.length; i++) {
      const key = { kind: slice, pk: `overflow#${digest}`, sk: String(i).padStart(4, "0") };
      await this.table.put(key, data.slice(i * size, (i + 1) * size), rank);
    }
    this.#cache.set(digest, text);
  }

  /** Returns undefined if a slice is missing or damaged. */
  async read(digest: string): Promise<string | undefined> {
    const cached = this.#cache.get(digest);
    if (cached !== undefined) return cached;
    const slices = await this.table.all(sliceRange(digest));
    const text = Buffer.from(slices.map(({ body }) => body).join(""), "base64").toString();
    if (digestText(text) !== digest) return undefined;
    this.#cache.set(digest, text);
    return text;
  }
}
