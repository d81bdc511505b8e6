import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { type Catalog, type DeploymentRevision, emptyCatalog } from "../../core/catalog/catalog.ts";
import type { PendingChange } from "../../core/change/pending-change.ts";
import type { Deployment } from "../../core/documents/kinds.ts";
import { digestValue } from "../../core/util/digest.ts";
import { keys } from "./keys.ts";
import type { Table } from "./table.ts";

/** Each deployment's name and source, and the rest of the catalog. */
type Index = Omit<Catalog, "listings"> & { deployments: [string, string][] };

function indexOf({ revisions, ...rest }: Catalog): Index {
  return { deployments: revisions.map(({ deployment, revisionDigest }) => [deployment.name, revisionDigest]), ...rest };
}

export const emptyIndex = digestValue(indexOf(emptyCatalog));

/** Deployments and indexes, stored under their own digests. They never change, so what was read stays valid. */
export class Catalogs {
  readonly #revisions = new LRUCache<string, DeploymentRevision>({ max: 10_000 });
  readonly #catalogs = new LRUCache<string, Promise<Catalog>>({ max: 64 });

  constructor(private readonly table: Table) {}

  async revisions(revisionDigests: readonly string[]): Promise<Map<string, DeploymentRevision>> {
    const revisions = new Map<string, DeploymentRevision>();
    const missing: string[] = [];
    for (const revisionDigest of new Set(revisionDigests)) {
      const cached = this.#revisions.get(revisionDigest);
      if (cached) revisions.set(revisionDigest, cached);
      else missing.push(revisionDigest);
    }
    const items = await this.table.getMany<Deployment>(missing.map(keys.blob));
    for (const [i, revisionDigest] of missing.entries()) {
      const deployment = items[i]?.body;
      if (!deployment) throw new Error(`the table lacks the deployment ${revisionDigest}`);
      const revision = this.#revisions.get(revisionDigest) ?? { revisionDigest, deployment };
      this.#revisions.set(revisionDigest, revision);
      revisions.set(revisionDigest, revision);
    }
    return revisions;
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
    const revisions = await this.revisions(deployments.map(([, revisionDigest]) => revisionDigest));
    return { ...rest, revisions: deployments.flatMap(([, revisionDigest]) => revisions.get(revisionDigest) ?? []) };
  }

  /** Stores what a draft adds, which nothing refers to until it is committed. Gives its index. */
  async store({ catalog, deployments, secret, rollouts, adopted, rules }: PendingChange): Promise<string> {
    const index = indexOf(catalog);
    if (deployments.length > 0 || secret || rollouts || adopted || rules) {
      const added = new Set(deployments.map(({ after }) => after));
      await pLimit(8).map(
        catalog.revisions.filter(({ revisionDigest }) => added.has(revisionDigest)),
        ({ revisionDigest, deployment }) => this.table.put(keys.blob(revisionDigest), deployment),
      );
      await this.table.put(keys.blob(digestValue(index)), index);
    }
    return digestValue(index);
  }
}
