import { sameValue } from "../../../core/util/digest.ts";
import { errorMessage } from "../../../core/util/errors.ts";
import type { Log } from "../../host/log.ts";
import type { Stored } from "../../state/stored.ts";
import type { Usage } from "../../workloads/engine.ts";
import { tryPodman } from "../cli.ts";
import { findImageId } from "../images.ts";
import { type Ledger, unneededImages, withoutSpares, withUsage } from "./ledger.ts";

/** Removes the images and networks in the ledger that nothing needs. Never by force, so podman keeps what is in use. */
export class Collector {
  /** Resolves when no removal is under way. */
  idle: Promise<void> = Promise.resolve();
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
    void this.ledger.set(everything ? withoutSpares(next) : next);
    this.#schedule();
  }

  /** For a full disk. */
  shed(): void {
    void this.ledger.set(withoutSpares(this.ledger.value));
    this.#schedule();
  }

  #schedule(): void {
    if (this.#queued) return;
    this.#queued = true;
    this.idle = this.idle
      .then(() => this.#collect())
      .catch((error) => this.log(`could not collect: ${errorMessage(error)}`));
  }

  async #collect(): Promise<void> {
    this.#queued = false;
    const { ledger } = this;
    if (!this.#usage) return;
    for (const image of unneededImages(ledger.value, this.#usage)) {
      // A new target may have come meanwhile.
      if (!unneededImages(ledger.value, this.#usage).includes(image) || !(await removeImage(image))) continue;
      this.log(`removed the image ${image.name}`);
      await ledger.set({ ...ledger.value, images: ledger.value.images.filter((other) => other !== image) });
    }
    for (const network of ledger.value.networks) {
      if (this.#usage.some(({ networks }) => networks.includes(network))) continue;
      // 1 is for one that does not exist, and 2 for one that is in use.
      if ((await tryPodman(["network", "rm", network])).exitCode > 1) continue;
      await ledger.set({ ...ledger.value, networks: ledger.value.networks.filter((other) => other !== network) });
    }
  }
}

/** By name while that is still the image's, so that a tag of someone else's keeps it. Gives true if it is dealt with. */
async function removeImage({ name, id }: Ledger["images"][number]): Promise<boolean> {
  const named = await findImageId(name);
  const isOurs = named !== undefined && named === (id ?? named);
  if (!isOurs) {
    const tags = id && (await tryPodman(["image", "inspect", "--format={{len .RepoTags}}", id])).stdout;
    if (!id || tags !== "0") return true;
  }
  return (await tryPodman(["rmi", "--", isOurs ? name : (id ?? "")], { deadlineMs: 600_000 })).exitCode <= 1;
}
