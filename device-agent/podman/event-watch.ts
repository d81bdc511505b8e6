import type { ContainerEvent } from "../workloads/engine.ts";
import { readEvents } from "./events.ts";
import type { StorageWatcher } from "./storage-watcher.ts";

/**
 * Streams container events, but runs `podman events` only while containers are changing. That process uses as much
 * memory as the agent, and it polls. After an idle period it is restarted from the time at which it was stopped.
 */
export async function* watchEvents(
  device: string,
  storage: StorageWatcher,
  signal: AbortSignal,
): AsyncGenerator<ContainerEvent> {
  for (let pausedAt = Date.now(); !signal.aborted; ) {
    const [reading, round] = [new AbortController(), new AbortController()];
    const endRound = (): void => round.abort();
    signal.addEventListener("abort", endRound, { signal: round.signal });
    const idle = storage.waitUntilIdle(round.signal).catch(() => undefined);
    void idle.then(() => reading.abort());
    try {
      // The clock may have been set back during the pause.
      yield* readEvents(device, Math.min(pausedAt, Date.now()), reading.signal);
      if (!reading.signal.aborted) return;
      pausedAt = Date.now();
      await (await idle)?.nextWrite;
    } finally {
      endRound();
    }
  }
}
