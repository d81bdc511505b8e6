import pLimit from "p-limit";
import { parsePodmanArgs } from "../../core/model/podman-args.ts";
import type { Inputs } from "../../core/target/spec.ts";
import { podman, tryPodman } from "./command.ts";

const pullDeadlineMs = 2 * 3_600_000;
const pullOptions = new Set(["platform", "arch", "os", "variant", "tls-verify", "authfile", "creds", "cert-dir"]);

type Pull = { done: Promise<unknown>; wanted: number; cancel: AbortController };

/** Pulls a few images at a time, and each only once for all the workloads that want it. */
export class Images {
  readonly #pulling = pLimit(3);
  readonly #checking = pLimit(4);
  readonly #pulls = new Map<string, Pull>();

  async ensure({ image, podmanArgs = [] }: Inputs, signal: AbortSignal): Promise<void> {
    const { exitCode } = await this.#checking(() => tryPodman(["image", "exists", "--", image], { signal }));
    if (exitCode === 0) return;
    signal.throwIfAborted();
    const options = parsePodmanArgs(podmanArgs).flatMap(({ name, words }) => (pullOptions.has(name) ? words : []));
    const args = ["pull", "--quiet", ...options, "--", image];
    const key = JSON.stringify(args);
    const pull = this.#pulls.get(key) ?? this.#begin(key, args);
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

  #begin(key: string, args: string[]): Pull {
    const cancel = new AbortController();
    const done = this.#pulling(async () => {
      cancel.signal.throwIfAborted();
      try {
        await podman(args, { signal: cancel.signal, deadlineMs: pullDeadlineMs });
      } finally {
        if (this.#pulls.get(key)?.cancel === cancel) this.#pulls.delete(key);
      }
    });
    const pull = { done, wanted: 0, cancel };
    this.#pulls.set(key, pull);
    return pull;
  }
}
