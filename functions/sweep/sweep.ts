import { sweepRevocations } from "../enrollment/revocations.ts";
import { sweepLogs } from "../logs/logs.ts";
import { sweepConnectionChecks, sweepDeliveries } from "../reconcile/resend.ts";
import { advanceRollouts } from "../rollouts/rollouts.ts";
import type { Services } from "../services.ts";
import { readPositions } from "../store/fleet.ts";
import { ranges, shards } from "../store/keys.ts";

async function wakeLaggingShards({ store, queue, metrics }: Services): Promise<void> {
  const { head, cursors } = await readPositions(store);
  metrics.record("ShardLag", Math.max(head.change.number - Math.min(...cursors), 0));
  const marks = await Promise.all(shards.map((shard) => store.table.page(ranges.marks(shard), 1)));
  const behind = shards.filter((shard) => (cursors[shard] ?? 0) < head.change.number || marks[shard]?.items.length);
  if (behind.length > 0) await queue.enqueue(behind);
}

/**
 * Picks up whatever a lost message or a function that died has left undone. The tasks run side by side, so that a
 * backlog or a failure in one does not starve the others. What is left when `hasTime` turns false waits for the next sweep.
 */
export async function sweep(services: Services, hasTime: () => boolean = () => true): Promise<void> {
  const tasks = [
    wakeLaggingShards,
    advanceRollouts,
    sweepDeliveries,
    sweepConnectionChecks,
    sweepRevocations,
    sweepLogs,
  ];
  const results = await Promise.allSettled(tasks.map((task) => task(services, hasTime)));
  const failure = results.find((result) => result.status === "rejected");
  if (failure) throw failure.reason;
}
