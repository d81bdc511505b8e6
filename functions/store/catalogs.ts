import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import type { Draft } from "../../core/change/draft.ts";
import { digestOf } from "../../core/digest.ts";
import type { Deployment } from "../../core/model/documents.ts";
import { type Catalog, emptyCatalog, type Listing } from "../../core/target/catalog.ts";
import { keys } from "./keys.ts";
import type { Table } from "./table.ts";

/** Each deployment's name and source, and the rest of the catalog. */
type Index = Omit<Catalog, "listings"> & { deployments: [string, string][] };

function indexOf({ listings, ...rest }: Catalog): Index {
  return { deployments: listings.map(({ deployment, source }) => [deployment.name, source]), ...rest };
}

export const emptyIndex = digestOf(indexOf(emptyCatalog));

/** Deployments and indexes, stored under their own digests. They never change, so what was read stays valid. */
export class Catalogs {
  readonly #listings = new LRUCache<string, Listing>({ max: 10_000 });
  readonly #catalogs = new LRUCache<string, Promise<Catalog>>({ max: 64 });

  constructor(private readonly table: Table) {}

  async listings(sources: readonly string[]): Promise<Map<string, Listing>> {
    const listings = new Map<string, Listing>();
    const missing: string[] = [];
    for (const source of new Set(sources)) {
      const cached = this.#listings.get(source);
      if (cached) listings.set(source, cached);
      else missing.push(source);
    }
    const items = await this.table.getMany<Deployment>(missing.map(keys.blob));
    for (const [i, source] of missing.entries()) {
      const deployment = items[i]?.body;
      if (!deployment) throw new Error(`the table lacks the deployment ${source}`);
      const listing = this.#listings.get(source) ?? { source, deployment };
      this.#listings.set(source, listing);
      listings.set(source, listing);
    }
    return listings;
  }

  async at(index: string): Promise<Catalog> {
    if (index === emptyIndex) return emptyCatalog;
    const catalog = this.#catalogs.get(index) ?? this.#read(index);
    this.#catalogs.set(index, catalog);
    catalog.catch(() => this.#catalogs.delete(index));
    return catalog;
  }

  async #read(index: string): Promise<Catalog> {
    const item = await this.table.get<Index>(keys.blob(index));
    if (!item) throw new Error(`the table lacks the index ${index}`);
    const { deployments, ...rest } = item.body;
    const listings = await this.listings(deployments.map(([, source]) => source));
    return { ...rest, listings: deployments.flatMap(([, source]) => listings.get(source) ?? []) };
  }

  /** Stores what a draft adds, which nothing refers to until it is committed. Gives its index. */
  async store({ catalog, deployments, secret, rollouts, adopted, rules }: Draft): Promise<string> {
    const index = indexOf(catalog);
    if (deployments.length > 0 || secret || rollouts || adopted || rules) {
      const added = new Set(deployments.map(({ after }) => after));
      await pLimit(8).map(
        catalog.listings.filter(({ source }) => added.has(source)),
        ({ source, deployment }) => this.table.put(keys.blob(source), deployment),
      );
      await this.table.put(keys.blob(digestOf(index)), index);
    }
    return digestOf(index);
  }
}
