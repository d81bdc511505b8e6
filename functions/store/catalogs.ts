import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { type Catalog, type DeploymentRevision, emptyCatalog } from "../../core/catalog/catalog.ts";
import { listBaselineDigests } from "../../core/catalog/rollout-state.ts";
import type { PendingChange } from "../../core/change/pending-change.ts";
import { digestValue, sameValue } from "../../core/util/digest.ts";
import { decode } from "../../core/util/json.ts";
import { mapValues, withoutEmpty } from "../../core/util/records.ts";
import { DamagedItemError, parseItem, serializeItem, type TypedKey } from "./item-kind.ts";
import { type CatalogIndex, itemKinds } from "./items.ts";
import { keys } from "./keys.ts";
import { readThrough } from "./read-through.ts";
import { joinCatalog, splitCatalog } from "./split-catalog.ts";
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

function toIndex({ revisions, baselines: _derived, pins, alerts, ...fields }: Catalog): CatalogIndex {
  // Without pins and alerts, a catalog is stored just as release 0.1.0 stored it, and so keeps its digest.
  const rest = { ...fields, ...withoutEmpty({ pins, alerts }) };
  return { deployments: revisions.map(({ deployment, revisionDigest }) => [deployment.name, revisionDigest]), ...rest };
}

/** Most changes edit only devices. Values that a change has left alone keep their identity, so this is quick. */
function hasSameContent({ baselines: _, ...a }: Catalog, { baselines: __, ...b }: Catalog): boolean {
  return sameValue(a, b);
}

/** A catalog of up to this size is one item, as it was in release 0.1.0. */
const maxWholeBytes = 4000;

/** `blobs` are the digests of all the items that the catalog consists of or refers to. */
type LoadedCatalog = { catalog: Catalog; blobs: ReadonlySet<string> };

/** Reads and writes catalogs and deployment revisions. Both are content-addressed and immutable, so they are cached. */
export class Catalogs {
  readonly #revisions = new LRUCache<string, Promise<DeploymentRevision>>({ max: 10_000 });
  readonly #parts = new LRUCache<string, Promise<unknown>>({ max: 2000 });
  readonly #catalogs = new LRUCache<string, Promise<LoadedCatalog>>({ max: 64 });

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
    return (await this.#load(index)).catalog;
  }

  async listBlobs(index: string): Promise<ReadonlySet<string>> {
    return (await this.#load(index)).blobs;
  }

  /**
   * Stores the catalog of the change with this number, and returns its digest. Nothing refers to it until the change is
   * committed. Each item that the previous catalog lacks is written with that number as its rank, even if it exists, which
   * keeps the garbage collector from deleting it.
   */
  async store({ catalog }: PendingChange, previousIndex: string, change: number): Promise<string> {
    if (hasSameContent(catalog, await this.at(previousIndex))) return previousIndex;
    const [known, writes] = [await this.listBlobs(previousIndex), [] as (() => Promise<unknown>)[]];
    const add = <T>(
      toKey: (digest: string) => TypedKey<T>,
      body: T,
      digest = digestValue(serializeItem(toKey("").kind, body)),
    ): string => {
      if (!known.has(digest)) writes.push(() => this.table.put(toKey(digest), body, change));
      return digest;
    };
    // The writer reads the catalog next, and a large wave has many lists.
    const addNames = (names: string[]): string => {
      const digest = add(keys.names, names);
      this.#parts.set(keys.names(digest).pk, Promise.resolve(names));
      return digest;
    };
    const pinned = Object.values(catalog.pins).flatMap(({ revisionDigest }) => catalog.baselines[revisionDigest] ?? []);
    for (const { deployment, revisionDigest } of [...catalog.revisions, ...pinned])
      add(keys.deployment, deployment, revisionDigest);
    const index = toIndex(catalog);
    let digest: string;
    if (JSON.stringify(index).length <= maxWholeBytes) digest = add(keys.catalog, index);
    else {
      const { parts, admitted } = splitCatalog(index);
      digest = add(keys.splitCatalog, {
        parts: parts.map((part) => add(keys.catalog, part)),
        admitted: mapValues(admitted, (lists) => lists.map(addNames)),
      });
    }
    await pLimit(16).map(writes, (write) => write());
    return digest;
  }

  /** Nominates for garbage collection the blobs of a catalog that is no longer needed, except those that `keptIndex` has too. */
  async nominateUnused(index: string, keptIndex: string, change: number): Promise<void> {
    const [blobs, kept] = await Promise.all([this.listBlobs(index), this.listBlobs(keptIndex)]);
    const unused = [...blobs].filter((digest) => !kept.has(digest));
    await pLimit(16).map(unused, (digest) => this.table.put(keys.garbage(`blob#${digest}`), null, change));
  }

  #readPart<T>(key: TypedKey<T>): Promise<T> {
    return readThrough(this.#parts, key.pk, async () => {
      const item = await this.table.get(key);
      if (!item) throw new DamagedItemError(`the part ${key.pk} of a catalog is missing from the table`);
      return item.body;
    }) as Promise<T>;
  }

  async #readIndex(digest: string): Promise<{ index: CatalogIndex; parts: string[] }> {
    const raw = await this.table.getRaw(keys.catalog(digest));
    if (!raw) throw new DamagedItemError(`the catalog ${digest} is missing from the table`);
    const split = decode(itemKinds.splitCatalog.schema, raw.text ?? "");
    if (!split) return { index: parseItem(itemKinds.catalog, raw).body, parts: [] };
    const lists = Object.entries(split.admitted).map(async ([key, digests]) => [
      key,
      await Promise.all(digests.map((list) => this.#readPart(keys.names(list)))),
    ]);
    const [parts, admitted] = await Promise.all([
      Promise.all(split.parts.map((part) => this.#readPart(keys.catalog(part)))),
      Promise.all(lists),
    ]);
    const index = joinCatalog({ parts, admitted: Object.fromEntries(admitted) });
    return { index, parts: [...split.parts, ...Object.values(split.admitted).flat()] };
  }

  async #load(digest: string): Promise<LoadedCatalog> {
    if (digest === emptyIndex) return { catalog: emptyCatalog, blobs: new Set([digest]) };
    return readThrough(this.#catalogs, digest, async () => {
      const { index, parts } = await this.#readIndex(digest);
      const { deployments, pins = {}, ...rest } = index;
      const revisions = await Promise.all(deployments.map(([, revision]) => this.revision(revision)));
      const pinned = Object.values(pins).map(({ revisionDigest }) => revisionDigest);
      const earlier = await Promise.all(
        [...listBaselineDigests(rest.rollouts), ...pinned].map((revision) => this.revision(revision)),
      );
      const baselines = Object.fromEntries(earlier.map((revision) => [revision.revisionDigest, revision]));
      const blobs = new Set([
        digest,
        ...parts,
        ...[...revisions, ...earlier].map(({ revisionDigest }) => revisionDigest),
      ]);
      return { catalog: { ...emptyCatalog, ...rest, pins, revisions, baselines } as Catalog, blobs };
    });
  }
}
