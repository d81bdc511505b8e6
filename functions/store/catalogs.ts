import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { type Catalog, type DeploymentRevision, emptyCatalog } from "../../core/catalog/catalog.ts";
import { listBaselineDigests } from "../../core/catalog/rollout-state.ts";
import type { PendingChange } from "../../core/change/pending-change.ts";
import { digestValue } from "../../core/util/digest.ts";
import { DamagedItemError, serializeItem } from "./item-kind.ts";
import { type CatalogIndex, itemKinds } from "./items.ts";
import { keys } from "./keys.ts";
import { readThrough } from "./read-through.ts";
import type { Table } from "./table.ts";

/** The empty catalog is never stored. Changes refer to it by this digest, which must not change when a kind is added. */
export const emptyIndex = digestValue({
  deployments: [],
  secrets: {},
  rules: {},
  rollouts: {},
  rejected: {},
  owners: {},
});

function toIndex({ revisions, baselines: _derivedFromRollouts, ...rest }: Catalog): CatalogIndex {
  return { deployments: revisions.map(({ deployment, revisionDigest }) => [deployment.name, revisionDigest]), ...rest };
}

/** Reads and writes catalogs and deployment revisions. Both are content-addressed and immutable, so they are cached. */
export class Catalogs {
  readonly #revisions = new LRUCache<string, Promise<DeploymentRevision>>({ max: 10_000 });
  readonly #catalogs = new LRUCache<string, Promise<Catalog>>({ max: 64 });

  constructor(private readonly table: Table) {}

  /** Throws a DamagedItemError if the revision is missing or damaged. */
  revision(revisionDigest: string): Promise<DeploymentRevision> {
    return readThrough(this.#revisions, revisionDigest, async () => {
      const item = await this.table.get(keys.deployment(revisionDigest));
      if (!item) throw new DamagedItemError(`the deployment revision ${revisionDigest} is missing from the table`);
      return { revisionDigest, deployment: item.body };
    });
  }

  async at(index: string): Promise<Catalog> {
    if (index === emptyIndex) return emptyCatalog;
    return readThrough(this.#catalogs, index, async () => {
      const item = await this.table.get(keys.catalog(index));
      if (!item) throw new DamagedItemError(`the catalog ${index} is missing from the table`);
      const { deployments, ...rest } = item.body;
      const revisions = await Promise.all(deployments.map(([, digest]) => this.revision(digest)));
      const earlier = await Promise.all(listBaselineDigests(rest.rollouts).map((digest) => this.revision(digest)));
      const baselines = Object.fromEntries(earlier.map((revision) => [revision.revisionDigest, revision]));
      return { ...rest, revisions, baselines } as Catalog;
    });
  }

  /** Stores a pending change's catalog, which nothing refers to until the change is committed. Returns its digest. */
  async store({ catalog, deployments }: PendingChange, previousIndex: string): Promise<string> {
    const index = toIndex(catalog);
    const digest = digestValue(serializeItem(itemKinds.catalog, index));
    if (digest === previousIndex) return digest;
    const added = new Set(deployments.map(({ after }) => after));
    await pLimit(8).map(
      catalog.revisions.filter(({ revisionDigest }) => added.has(revisionDigest)),
      ({ revisionDigest, deployment }) => this.table.put(keys.deployment(revisionDigest), deployment),
    );
    await this.table.put(keys.catalog(digest), index);
    return digest;
  }
}
