import { execa } from "execa";
import * as z from "zod";
import { decode } from "../../core/util/json.ts";
import type { Container } from "../workloads/container.ts";
import type { ContainerEvent } from "../workloads/engine.ts";
import { extractErrorMessage, PodmanError, podman } from "./cli.ts";
import { deviceFilter, labels } from "./labels.ts";
import type { StorageWatcher } from "./storage-watcher.ts";

const Event = z.object({
  ID: z.string(),
  Status: z.string(),
  // Podman 4 gives the first, and podman 5 the second.
  Time: z.string().optional(),
  timeNano: z.number().optional(),
  ContainerExitCode: z.number().optional(),
  Attributes: z.record(z.string(), z.string()).nullish(),
});

const lifecycle = new Set(["create", "rename", "init", "start", "restart", "died", "stop", "cleanup", "remove"]);
const events = ["events", "--format=json", "--filter=type=container"];

/** Ends by itself, so that an agent that is killed leaves no reader behind for good. */
const watchMs = 10 * 60_000;

/** Starts a little before `from`: an event that comes twice costs only a second look. */
async function* readEvents(device: string, from: number, signal: AbortSignal): AsyncGenerator<ContainerEvent> {
  const [since, until] = [from - 2000, Date.now() + watchMs].map((ms) => new Date(ms).toISOString());
  const reader = execa("podman", [...events, deviceFilter(device), `--since=${since}`, `--until=${until}`], {
    cancelSignal: signal,
    timeout: watchMs + 5000,
    stdin: "ignore",
    buffer: { stdout: false },
    reject: false,
  });
  for await (const line of reader) {
    const event = decode(Event, line);
    const workload = event?.Attributes?.[labels.workload];
    if (!event || !workload || !lifecycle.has(event.Status)) continue;
    const at = Date.parse(event.Time ?? "") || (event.timeNano ?? 0) / 1e6;
    const exitCode = event.Status === "died" ? (event.ContainerExitCode ?? 0) : undefined;
    yield { id: event.ID, workload, at, exitCode };
  }
  const { failed, timedOut, isCanceled, stderr } = await reader;
  if (failed && !timedOut && !isCanceled)
    throw new PodmanError(extractErrorMessage(stderr ?? "") || "podman events ended");
}

/** `podman events` takes as much memory as the agent, and polls. So it is let go for as long as nothing happens. */
export async function* watchEvents(
  device: string,
  storage: StorageWatcher,
  signal: AbortSignal,
): AsyncGenerator<ContainerEvent> {
  for (let restedAt = Date.now(); !signal.aborted; ) {
    const [reading, round] = [new AbortController(), new AbortController()];
    const end = (): void => round.abort();
    signal.addEventListener("abort", end, { signal: round.signal });
    const rest = storage.quiet(round.signal).catch(() => undefined);
    void rest.then(() => reading.abort());
    try {
      // The clock may have been set back meanwhile.
      yield* readEvents(device, Math.min(restedAt, Date.now()), reading.signal);
      if (!reading.signal.aborted) return;
      restedAt = Date.now();
      await (await rest)?.over;
    } finally {
      end();
    }
  }
}

/**
 * For a podman that may not say who stopped a container, and one that is down although its policy would restart
 * it. Either a person stopped it, or podman tried a restart that failed. Only the second leaves a `restart` event.
 */
export async function wasStoppedByUser({ id, exitCode, startedAt }: Container): Promise<boolean> {
  // Podman lost sight of it: its monitor was killed.
  if (exitCode < 0) return false;
  const since = new Date(startedAt - 1000).toISOString();
  // An events log that cannot be read shows no restart either.
  const output = await podman([...events, "--stream=false", `--filter=container=${id}`, `--since=${since}`]).catch(
    () => "",
  );
  const statuses = output.split("\n").map((line) => decode(Event, line)?.Status);
  return statuses.findLast((status) => status === "restart" || status === "start") !== "restart";
}
