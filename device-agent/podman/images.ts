import pLimit from "p-limit";
import { parsePodmanArgs } from "../../core/documents/workload/podman-args.ts";
import { parseRegistryHost } from "../../core/documents/workload/secrets.ts";
import { own } from "../../core/util/records.ts";
import type { Stored } from "../state/stored.ts";
import type { WorkloadSpec } from "../workloads/desired.ts";
import { podman, tryPodman } from "./cli.ts";
import type { Ledger } from "./gc/ledger.ts";
import { type LoginSource, withLogin } from "./login.ts";
import type { StorageWatcher } from "./storage-watcher.ts";

const pullDeadlineMs = 2 * 3_600_000;
const pullOptions = new Set(["platform", "arch", "os", "variant", "tls-verify", "authfile", "creds", "cert-dir"]);

/** A removal that is in progress. `done` never rejects. */
export type ImageRemoval = { name: string; id?: string; done: Promise<unknown> };

type Pull = { done: Promise<unknown>; waiters: number; cancel: AbortController };

export async function findImageId(name: string, signal?: AbortSignal): Promise<string | undefined> {
  const { exitCode, stdout } = await tryPodman(["image", "inspect", "--format={{.Id}}", "--", name], { signal });
  return exitCode === 0 ? stdout : undefined;
}

/** Pulls a few images at a time. Workloads that need the same image share one pull. */
export class Images {
  readonly #pulling = pLimit(3);
  readonly #checking = pLimit(4);
  readonly #checks = new Map<string, Promise<string | undefined>>();
  readonly #pulls = new Map<string, Pull>();
  /** Maps image names to IDs. It is valid for as long as podman's image store has this stamp. */
  #idCache = { stamp: "", ids: new Map<string, string>() };

  constructor(
    private readonly ledger: Stored<Ledger>,
    private readonly logins: LoginSource,
    private readonly storage: StorageWatcher,
    private readonly collector: { idle: Promise<void>; removing: ImageRemoval | undefined },
  ) {}

  async ensure(
    image: string,
    { inputs: { podmanArgs = [] }, logins }: WorkloadSpec,
    always: boolean,
    signal: AbortSignal,
  ): Promise<void> {
    const present = await this.#checkAroundRemoval(image);
    if (present && !always) return;
    // A pull may need the space that the collector is freeing.
    await this.collector.idle;
    signal.throwIfAborted();
    const options = parsePodmanArgs(podmanArgs).flatMap(({ name, words }) => (pullOptions.has(name) ? words : []));
    const registry = own(logins, parseRegistryHost(image)) && parseRegistryHost(image);
    const key = JSON.stringify([image, options, registry]);
    const pull =
      this.#pulls.get(key) ??
      this.#startPull(key, (cancel) =>
        withLogin(registry, this.logins, cancel, (login) => this.#pull(image, [...login, ...options], present, cancel)),
      );
    pull.waiters++;
    const stopWaiting = (): void => {
      if (--pull.waiters > 0) return;
      this.#pulls.delete(key);
      pull.cancel.abort();
    };
    signal.addEventListener("abort", stopWaiting);
    try {
      await pull.done;
    } finally {
      signal.removeEventListener("abort", stopWaiting);
    }
  }

  /** A removal can take minutes, so the check waits for one only if it is removing this same image. */
  async #checkAroundRemoval(image: string): Promise<string | undefined> {
    const { removing } = this.collector;
    const id = await this.#check(image);
    if (!removing || id === undefined || (removing.name !== image && removing.id !== id)) return id;
    await removing.done;
    return findImageId(image);
  }

  /** Workloads often use the same image, so concurrent checks for it share one podman call. */
  #check(image: string): Promise<string | undefined> {
    const check =
      this.#checks.get(image) ?? this.#checking(() => this.#lookUpId(image)).finally(() => this.#checks.delete(image));
    this.#checks.set(image, check);
    return check;
  }

  async #lookUpId(image: string): Promise<string | undefined> {
    const stamp = this.storage.imagesStamp();
    if (stamp === undefined) return findImageId(image);
    if (stamp !== this.#idCache.stamp) this.#idCache = { stamp, ids: new Map() };
    const { ids } = this.#idCache;
    const id = ids.get(image) ?? (await findImageId(image));
    if (id && this.storage.hasImage(id)) ids.set(image, id);
    return id;
  }

  #startPull(key: string, task: (signal: AbortSignal) => Promise<void>): Pull {
    const cancel = new AbortController();
    const done = this.#pulling(task, cancel.signal).finally(() => {
      if (this.#pulls.get(key)?.cancel === cancel) this.#pulls.delete(key);
    });
    const pull = { done, waiters: 0, cancel };
    this.#pulls.set(key, pull);
    return pull;
  }

  /** A new image is recorded in the ledger first, because the pull continues even if the agent is killed. */
  async #pull(name: string, options: string[], present: string | undefined, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const record = (entries: Ledger["images"]): Promise<void> => {
      const isReplaced = (old: Ledger["images"][number]): boolean =>
        old.name === name && (old.id === undefined || old.id === entries[0]?.id);
      const images = [...this.ledger.value.images.filter((old) => !isReplaced(old)), ...entries];
      return this.ledger.set({ ...this.ledger.value, images });
    };
    if (!present) await record([{ name }]);
    let id: string | undefined;
    try {
      id = (await podman(["pull", "--quiet", ...options, "--", name], { signal, deadlineMs: pullDeadlineMs }))
        .split("\n")
        .at(-1);
    } catch (error) {
      // The pull may have finished just before it was canceled.
      id = await findImageId(name);
      throw error;
    } finally {
      await record(id && id !== present ? [{ name, id }] : []);
    }
  }
}
