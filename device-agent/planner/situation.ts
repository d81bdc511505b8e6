import type { WorkloadReport } from "../../core/protocol/messages.ts";
import type { Settings } from "../../core/target/spec.ts";
import type { Claims, Container } from "./container.ts";
import type { Desired, Spec } from "./desired.ts";
import type { Memory } from "./memory.ts";

export type Status = Omit<WorkloadReport, "name">;

/** Failures are counted apart, so that trouble with an old container does not hold up the new one. */
export type Concern = "pull" | "start" | "remove" | "tend";
export type Setback = { failures: number; reason: string; at: number };

/** Another workload of the device. `holds` is what its container has, or is about to get. */
export type Neighbour = {
  name: string;
  desired: Desired | undefined;
  status: Status | undefined;
  holds: (Claims & { hash: string }) | undefined;
  imageReady: boolean;
};

/** All that the planner knows of one workload. */
export type Situation = {
  desired: Desired | undefined;
  /** The last that were desired, which still say how to remove it. */
  settings: Settings;
  container: Container | undefined;
  /** Further containers with the workload's labels. */
  strays: readonly Container[];
  memory: Memory | undefined;
  imageReady: boolean;
  setbacks: Partial<Record<Concern, Setback>>;
  neighbours: readonly Neighbour[];
  now: number;
};

export type Operation =
  | { type: "run" | "create"; spec: Spec }
  | { type: "start" | "hold" | "cleanup"; id: string }
  | { type: "remove"; id: string; timeout: number };

/** `intent` is stored first, so that an agent that dies half-way knows its own hand in what it finds. */
export type Step = { operation: Operation; concern: Concern; intent?: Memory };

export type Plan = {
  /** Absent once nothing is left of the workload. */
  status?: Status;
  step?: Step;
  /** The image should be on its way. A pull that a plan no longer asks for is cancelled. */
  pull?: boolean;
  /** Plan again after this many milliseconds, even if nothing happens. */
  wakeIn?: number;
};
