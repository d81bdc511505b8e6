import type { Readable } from "node:stream";
import type { LogRequest } from "../../core/protocol/logs.ts";
import type { Container } from "./container.ts";
import type { WorkloadSpec } from "./desired.ts";
import type { Operation } from "./planner/types.ts";

export type ContainerRef = { id: string; workload: string };
/** `at` is by the clock of a container's own times, and 0 if podman does not say. */
export type ContainerEvent = ContainerRef & { at: number; exitCode?: number };

/** What one workload needs of the images and networks on the device. `imageIds` are those that its container has. */
export type Usage = {
  workload: string;
  images: readonly string[];
  imageIds: readonly string[];
  networks: readonly string[];
  keepsPrevious: boolean;
};

/** The container engine, as far as one device's containers go. Each call blocks until it is done, or throws. */
export type Engine = {
  list(): Promise<ContainerRef[]>;
  /** Leaves out those that no longer exist. */
  inspect(ids: readonly string[]): Promise<Container[]>;
  /** May end at any time. */
  watch(signal: AbortSignal): AsyncIterable<ContainerEvent>;
  /** Asks no registry for an image that is there, unless `always`. */
  ensureImages(spec: WorkloadSpec, always: boolean, signal: AbortSignal): Promise<void>;
  /** Begins at once, as the caller has just checked that it is still wanted. Returns the id of a single container that it made. */
  perform(workload: string, operation: Operation): Promise<string | undefined>;
  /** Takes the container's lock file, unless the workload has it. */
  lock(container: Container): Promise<boolean>;
  /** Gives why the check failed, or nothing if it passed. */
  check(
    container: Container,
    command: readonly string[],
    timeoutMs: number,
    signal: AbortSignal,
  ): Promise<string | undefined>;
  logs(container: Container, request: LogRequest, signal: AbortSignal): Readable;
  /** Removes what the agent keeps on disk for a workload, but for these input hashes. */
  tidy(workload: string, hashes: readonly string[]): Promise<void>;
  /** In the background, removes the images and networks that the agent brought and nothing needs. */
  collect(usage: readonly Usage[], everything: boolean): void;
};
