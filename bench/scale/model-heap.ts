/**
 * The table and the devices share the heap with the handlers. On Lambda they do not, so no invocation should pay for
 * marking them. Full collections therefore run between invocations, before V8 would start one by itself.
 */
import { setTimeout } from "node:timers/promises";
import { getHeapStatistics } from "node:v8";

/** V8 waits until the heap has about tripled, and a model of 100,000 devices keeps more than 1 GB. */
const maxGrowthBytes = 1.5e9;
/** Other threads free the pages after a collection, and their CPU time is the process's too. */
const sweepingMs = 1000;

let liveBytes = 0;

/** Does nothing unless Node runs with `--expose-gc`. */
export async function collectGarbage(): Promise<void> {
  if (!globalThis.gc) return;
  globalThis.gc();
  await setTimeout(sweepingMs);
  liveBytes = getHeapStatistics().used_heap_size;
}

export async function collectGarbageIfDue(): Promise<void> {
  if (globalThis.gc && getHeapStatistics().used_heap_size > liveBytes + maxGrowthBytes) await collectGarbage();
}
