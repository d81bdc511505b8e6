import { sameValue } from "../../../core/util/digest.ts";
import { errorMessage } from "../../../core/util/errors.ts";
import type { Log } from "../../host/log.ts";
import type { Stored } from "../../state/stored.ts";
import type { Usage } from "../../workloads/engine.ts";
import { tryPodman } from "../cli.ts";
import { findImageId, type ImageRemoval } from "../images.ts";
import { type Ledger, unneededImages, withoutRollbackImages, withUsage } from "./ledger.ts";

/**
 * Removes the unused images and networks in the ledger. It never uses `--force`, so podman keeps any that are in use.
 */
export class Collector {
  /** Resolves when no removal is in progress or scheduled. */
  idle: Promise<void> = Promise.resolve();
  removing: ImageRemoval | undefined;
  #usage: readonly Usage[] | undefined;
  #queued = false;

  constructor(
    private readonly ledger: Stored<Ledger>,
    private readonly log: Log,
  ) {}

  update(usage: readonly Usage[], everything: boolean): void {
    if (sameValue(usage, this.#usage) && !everything) return;
    this.#usage = usage;
    const next = withUsage(this.ledger.value, usage);
    void this.ledger.set(everything ? withoutRollbackImages(next) : next);
    this.#schedule();
  }

  /** Gives up the images that were kept for a rollback, to free space on a full disk. */
  removeRollbackImages(): void {
    void this.ledger.set(withoutRollbackImages(this.ledger.value));
    this.#schedule();
  }

  #schedule(): void {
    if (this.#queued) return;
    this.#queued = true;
    this.idle = this.idle
      .then(() => this.#collect())
      .catch((error) => this.log(`could not remove unused images and networks: ${errorMessage(error)}`));
  }

  async #collect(): Promise<void> {
    this.#queued = false;
    const { ledger } = this;
    if (!this.#usage) return;
    for (const image of unneededImages(ledger.value, this.#usage)) {
      // A new spec may have arrived during the previous removal.
      if (!unneededImages(ledger.value, this.#usage).includes(image)) continue;
      const done = removeImage(image);
      this.removing = { ...image, done: done.catch(() => {}) };
      if (!(await done.finally(() => (this.removing = undefined)))) continue;
      this.log(`removed unused image ${image.name}`);
      await ledger.set({ ...ledger.value, images: ledger.value.images.filter((other) => other !== image) });
    }
    for (const network of ledger.value.networks) {
      if (this.#usage.some(({ networks }) => networks.includes(network))) continue;
      // Exit code 1 means that the network does not exist, and 2 that it is in use.
      if ((await tryPodman(["network", "rm", network])).exitCode > 1) continue;
      await ledger.set({ ...ledger.value, networks: ledger.value.networks.filter((other) => other !== network) });
    }
  }
}

/**
 * Removes the image by name if the name still refers to it, so that a tag that someone else added keeps the image.
 * Returns true if the ledger entry is no longer needed.
 */
async function removeImage({ name, id }: Ledger["images"][number]): Promise<boolean> {
  const named = await findImageId(name);
  const isOurs = named !== undefined && named === (id ?? named);
  if (!isOurs) {
    const tags = id && (await tryPodman(["image", "inspect", "--format={{len .RepoTags}}", id])).stdout;
    if (!id || tags !== "0") return true;
  }
  return (await tryPodman(["rmi", "--", isOurs ? name : (id ?? "")], { deadlineMs: 600_000 })).exitCode <= 1;
}
