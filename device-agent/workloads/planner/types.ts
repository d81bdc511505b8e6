import type { WorkloadReport } from "../../../core/protocol/status.ts";
import type { WorkloadSettings } from "../../../core/protocol/workload-spec.ts";
import type { WorkloadCheckpoint } from "../checkpoint/checkpoint.ts";
import type { Claims, Container } from "../container.ts";
import type { Desired, WorkloadSpec } from "../desired.ts";
import type { Health } from "../health/health.ts";

export type WorkerStatus = Omit<WorkloadReport, "name">;

/** Failures are counted apart, so that trouble with an old container does not hold up the new one. */
export type RetryKey = "pull" | "start" | "stop" | "keepOld";
export type RetryState = { failures: number; reason: string; at: number };

/** What the workloads of a device see of each other. */
export type WorkloadSnapshot = {
  name: string;
  desired: Desired | undefined;
  /** The last that were desired, which still say how to remove it. */
  settings: WorkloadSettings;
  status: WorkerStatus | undefined;
  /** What its container has, or is about to get. */
  reserved: (Claims & { hash: string }) | undefined;
  alive: boolean;
  locked: boolean;
  /** It needs a new container, and does not know the image to be there. */
  awaitsImage: boolean;
};

/** `force` says whether the drain will be forced in the end, or has been. */
export type DrainState = { retire: boolean; force: "never" | "later" | "now" };

/** All that the planner knows of one workload. `peers` holds every workload of the device, this one too. */
export type PlanInput = Pick<WorkloadSnapshot, "name" | "desired" | "settings"> & {
  container: Container | undefined;
  /** Further containers with the workload's labels. */
  strays: readonly Container[];
  checkpoint: WorkloadCheckpoint | undefined;
  /** Of the container's present run. */
  health: Health | undefined;
  imageReady: boolean;
  /** `restart --pull` has yet to get its image. */
  mustPull: boolean;
  retries: Partial<Record<RetryKey, RetryState>>;
  peers: readonly WorkloadSnapshot[];
  drain: DrainState | undefined;
  now: number;
};

export type Operation =
  | { type: "run" | "create"; spec: WorkloadSpec }
  /** With `spec`, what the container mounts and joins is put back first. */
  | { type: "start"; container: Container; spec: WorkloadSpec | undefined }
  | { type: "initOnly" | "cleanup"; container: Container }
  | { type: "stop" | "remove"; container: Container; timeout: number }
  | { type: "rename"; container: Container; name: string };

export type Step = {
  operation: Operation;
  retryKey: RetryKey;
  /** Stored first, so that an agent that dies half-way knows its own hand in what it finds. */
  intent?: WorkloadCheckpoint;
  /** The step is taken only if the agent gets this container's lock file before the workload does. */
  lock?: Container;
};

export type Plan = {
  status: WorkerStatus;
  step?: Step;
  /** Whether the image should be on its way. A pull that a plan no longer asks for is cancelled. */
  image?: "pull" | "later";
  /** Plan again after this many milliseconds, even if nothing happens. */
  wakeIn?: number;
};

export function earliest(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined || b === undefined ? (a ?? b) : Math.min(a, b);
}
