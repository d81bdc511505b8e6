import type { Inputs } from "../core/target/spec.ts";
import type { Container } from "./planner/container.ts";
import type { Operation } from "./planner/situation.ts";

export type Sighting = { id: string; workload: string };
export type ContainerEvent = Sighting & { exitCode?: number };

/** The container engine, as far as one device's containers go. Each call blocks until it is done, or throws. */
export type Engine = {
  list(): Promise<Sighting[]>;
  /** Leaves out those that no longer exist. */
  inspect(ids: readonly string[]): Promise<Container[]>;
  /** May end at any time. */
  watch(signal: AbortSignal): AsyncIterable<ContainerEvent>;
  /** Asks no registry for an image that is there. */
  ensureImage(inputs: Inputs, signal: AbortSignal): Promise<void>;
  /** Gives the id of a container that it made. */
  perform(workload: string, operation: Operation): Promise<string | undefined>;
};
