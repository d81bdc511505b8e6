/**
 * `reconcile` reads every device that a new rollout can reach, to apply the change that starts it. It notes their stages
 * on the way, so that the rollout does not have to read them all again. A board is filled from these seeds, and scans
 * whatever they leave out.
 */
import type { Catalog } from "../../core/catalog/catalog.ts";
import { allProperties } from "../../core/catalog/device.ts";
import { includesReach, isWithin, type Reach, reachOfDeployments } from "../../core/catalog/reach.ts";
import { isActive, rolloutDeployment } from "../../core/catalog/rollout-state.ts";
import { rolloutStatusEvaluator } from "../../core/rollout/device-stage.ts";
import { noUptime } from "../../core/rollout/uptime.ts";
import type { DeviceRecord } from "../../core/status/device-record.ts";
import { sinceEnrollment } from "../../core/status/device-status.ts";
import type { Services } from "../services.ts";
import { isolated } from "../store/fleet.ts";
import type { BoardEntry, BoardSeed } from "../store/items.ts";
import { keys } from "../store/keys.ts";
import { entryMaker, rolloutBoardId } from "./board-store.ts";

/** The changes after `after`, up to and including `upTo`. `reach` is what `reconcile` reads for them. */
type Batch = { after: number; upTo: number; catalog: Catalog; reach: Reach | undefined };

/** A seed that has not been saved yet. */
type Draft = { id: string; seed: BoardSeed; entriesOf(record: DeviceRecord): BoardEntry[] };

/** Collects one shard's seeds for the rollouts that a batch of changes starts. */
export class SeedCollector {
  private constructor(
    private readonly services: Services,
    private readonly shard: number,
    private readonly drafts: readonly Draft[],
  ) {}

  /** `from` is the last device that an earlier invocation has read. Call this before any device is read. */
  static async open(services: Services, shard: number, batch: Batch, from: string): Promise<SeedCollector> {
    const { catalog, upTo } = batch;
    const [drafts, now] = [[] as Draft[], services.now()];
    for (const [key, rollout] of Object.entries(catalog.rollouts)) {
      if (rollout.id <= batch.after || !isActive(rollout) || rollout.reached > 0) continue;
      const [id, reach] = [rolloutBoardId(key, rollout), reachOfDeployments([catalog], [rolloutDeployment(key)])];
      if (!includesReach(batch.reach, reach)) continue;
      const seed = from
        ? (await services.store.table.get(keys.boardSeed(id, shard)))?.body
        : { entries: [], stale: [], scanned: "", change: upTo, since: now };
      // A seed with a gap in it would hide devices from the rollout.
      if (!seed || seed.change !== upTo || (seed.scanned !== null && seed.scanned < from)) continue;
      // No device has been admitted, so none can be late, and the uptime does not matter.
      const statusOf = rolloutStatusEvaluator({ catalog, key, rollout, uptime: noUptime, now });
      const toEntry = entryMaker(rollout.policy);
      const entriesOf = (record: DeviceRecord): BoardEntry[] =>
        isWithin(reach, record.device.name, allProperties(record.device)) ? statusOf(record).map(toEntry) : [];
      drafts.push({ id, seed, entriesOf });
    }
    return new SeedCollector(services, shard, drafts);
  }

  /** If the batch has changed the device, `stored` is out of date, and the rollout has to read it. */
  note(stored: DeviceRecord, isChanged: boolean): void {
    for (const { seed, entriesOf } of this.drafts) {
      const record = { ...stored, status: sinceEnrollment(stored.status, stored.device.enrollment) };
      const entries = isChanged ? undefined : isolated(record, entriesOf, () => undefined);
      if (entries) seed.entries.push(...entries);
      else seed.stale.push(stored.device.name);
    }
  }

  /** `scanned` is the last device that has been noted, or null at the end of the shard. */
  async save(scanned: string | null): Promise<void> {
    const { table } = this.services.store;
    for (const { id, seed } of this.drafts) {
      if (seed.entries.length + seed.stale.length === 0) continue;
      await table.put(keys.boardSeed(id, this.shard), { ...seed, scanned });
      // Boards are deleted by their heads, and this rollout may end before it has saved one.
      await table.putIfMatch(keys.board(id), null, undefined);
    }
  }
}
