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

type Pull = { done: Promise<unknown>; wanted: number; cancel: AbortController };

export async function findImageId(name: string, signal?: AbortSignal): Promise<string | undefined> {
  const { exitCode, stdout } = await tryPodman(["image", "inspect", "--format={{.Id}}", "--", name], { signal });
  return exitCode === 0 ? stdout : undefined;
}

/** Pulls a few images at a time, and each only once for all the workloads that want it. */
export class Images {
  readonly #pulling = pLimit(3);
  readonly #checking = pLimit(4);
  readonly #checks = new Map<string, Promise<string | undefined>>();
  readonly #pulls = new Map<string, Pull>();
  /** The ids that names were found to have, for as long as the storage has this stamp. */
  #found = { stamp: "", ids: new Map<string, string>() };

  constructor(
    private readonly ledger: Stored<Ledger>,
    private readonly logins: LoginSource,
    private readonly storage: StorageWatcher,
  ) {}

  async ensure(
    image: string,
    { inputs: { podmanArgs = [] }, logins }: WorkloadSpec,
    always: boolean,
    signal: AbortSignal,
  ): Promise<void> {
    const present = await this.#check(image);
    if (present && !always) return;
    signal.throwIfAborted();
    const options = parsePodmanArgs(podmanArgs).flatMap(({ name, words }) => (pullOptions.has(name) ? words : []));
    const registry = own(logins, parseRegistryHost(image)) && parseRegistryHost(image);
    const key = JSON.stringify([image, options, registry]);
    const pull =
      this.#pulls.get(key) ??
      this.#begin(key, (cancel) =>
        withLogin(registry, this.logins, cancel, (login) => this.#pull(image, [...login, ...options], present, cancel)),
      );
    pull.wanted++;
    const leave = (): void => {
      if (--pull.wanted > 0) return;
      this.#pulls.delete(key);
      pull.cancel.abort();
    };
    signal.addEventListener("abort", leave);
    try {
      await pull.done;
    } finally {
      signal.removeEventListener("abort", leave);
    }
  }

  /** The workloads of one target often share an image, and then share the question whether it is there. */
  #check(image: string): Promise<string | undefined> {
    const check =
      this.#checks.get(image) ?? this.#checking(() => this.#idOf(image)).finally(() => this.#checks.delete(image));
    this.#checks.set(image, check);
    return check;
  }

  async #idOf(image: string): Promise<string | undefined> {
    const stamp = this.storage.imagesStamp();
    if (stamp === undefined) return findImageId(image);
    if (stamp !== this.#found.stamp) this.#found = { stamp, ids: new Map() };
    const { ids } = this.#found;
    const id = ids.get(image) ?? (await findImageId(image));
    if (id && this.storage.holdsImage(id)) ids.set(image, id);
    return id;
  }

  #begin(key: string, task: (signal: AbortSignal) => Promise<void>): Pull {
    const cancel = new AbortController();
    const done = this.#pulling(task, cancel.signal).finally(() => {
      if (this.#pulls.get(key)?.cancel === cancel) this.#pulls.delete(key);
    });
    const pull = { done, wanted: 0, cancel };
    this.#pulls.set(key, pull);
    return pull;
  }

  /** A new image is entered in the ledger first: the pull outlives an agent that is killed. */
  async #pull(name: string, options: string[], present: string | undefined, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const enter = (entries: Ledger["images"]): Promise<void> => {
      const isReplaced = (old: Ledger["images"][number]): boolean =>
        old.name === name && (old.id === undefined || old.id === entries[0]?.id);
      const images = [...this.ledger.value.images.filter((old) => !isReplaced(old)), ...entries];
      return this.ledger.set({ ...this.ledger.value, images });
    };
    if (!present) await enter([{ name }]);
    let id: string | undefined;
    try {
      id = (await podman(["pull", "--quiet", ...options, "--", name], { signal, deadlineMs: pullDeadlineMs }))
        .split("\n")
        .at(-1);
    } catch (error) {
      // It may have been cancelled just too late.
      id = await findImageId(name);
      throw error;
    } finally {
      await enter(id && id !== present ? [{ name, id }] : []);
    }
  }
}
