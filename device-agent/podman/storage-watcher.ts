import { existsSync, statSync, watch } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";

/** Podman 5's and podman 4's. Every start, exit and stop is written there, and no listing is. */
const databases = ["db.sql", "libpod/bolt_state.db"];

/**
 * Tells from podman's files that nothing has changed, which saves running podman to ask. It reads none of them, and
 * where they are not as expected it knows nothing.
 */
export class StorageWatcher {
  #place: { root: string; images: string } | undefined;

  /** `quietMs` is longer than the usual interval of health checks, each of which is a write. */
  constructor(private readonly quietMs = 40_000) {}

  /** From any container's own folder, as `podman info` takes several times as long as a listing. */
  learn(containerFolder: string | undefined): void {
    const [, root, driver] = /^(.+)\/(\w+)-containers\/\w+\/userdata$/.exec(containerFolder ?? "") ?? [];
    if (root) this.#place = { root, images: join(root, `${driver}-images`) };
  }

  /** Differs once any image has been added, removed or given another name. */
  imagesStamp(): string | undefined {
    try {
      const stats = this.#place && statSync(join(this.#place.images, "images.json"), { bigint: true });
      return stats && `${stats.ino} ${stats.size} ${stats.ctimeNs}`;
    } catch {
      return undefined;
    }
  }

  /** An image from a further store is not covered by the stamp. */
  holdsImage(id: string): boolean {
    return this.#place !== undefined && existsSync(join(this.#place.images, id));
  }

  /** Resolves when no container has changed for a while. `over` resolves when one may have, or at the signal. */
  async quiet(signal: AbortSignal): Promise<{ over: Promise<void> }> {
    for (;;) {
      const over = this.#nextWrite(signal);
      await delay(this.quietMs, undefined, { signal });
      if (await Promise.race([over.then(() => false), delay(0, true)])) return { over };
    }
  }

  #nextWrite(signal: AbortSignal): Promise<void> {
    const { root } = this.#place ?? {};
    const folders = root
      ? databases
          .map((name) => join(root, name))
          .filter(existsSync)
          .map(dirname)
      : [];
    return new Promise((resolve) => {
      const watching = new AbortController();
      const end = (): void => {
        watching.abort();
        resolve();
      };
      signal.addEventListener("abort", end, { signal: watching.signal });
      try {
        for (const folder of folders) watch(folder, { signal: watching.signal }, end).on("error", end);
        if (folders.length === 0) end();
      } catch {
        // The kernel has no watch left to give.
        end();
      }
    });
  }
}
