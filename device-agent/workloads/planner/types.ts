import type { PullProgress } from "../../../core/protocol/pull-progress.ts";
import type { ReasonCode } from "../../../core/protocol/reasons.ts";
import type { WorkloadReport } from "../../../core/protocol/status.ts";
import type { WorkloadSettings } from "../../../core/protocol/workload-spec.ts";
import type { Ages } from "../ages.ts";
import type { WorkloadCheckpoint } from "../checkpoint/checkpoint.ts";
import type { Claims, Container } from "../container.ts";
import type { Desired, WorkloadSpec } from "../desired.ts";
import type { Health } from "../health/health.ts";

export type WorkerStatus = Omit<WorkloadReport, "name">;

/** Failures are counted separately for each key, so that a failing old container does not delay the new one. */
export type RetryKey = "pull" | "start" | "stop" | "keepOld";
/** Describes the last of `failures` consecutive failures. `at` is a monotonic time. */
export type RetryState = { failures: number; reason: ReasonCode; message: string; at: number };

/** Says why a workload has to wait. `retryInMs` is set if no event will signal the end of the wait. */
export type Blocker = { reason: ReasonCode; message: string; retryInMs?: number; progress?: PullProgress };

/** What the other workloads on the device can see of a workload. */
export type WorkloadSnapshot = Readonly<{
  name: string;
  desired: Desired | undefined;
  /** The last settings that were desired. They outlive `desired`, because they say how to remove the workload. */
  settings: WorkloadSettings;
  status: WorkerStatus | undefined;
  /** The name, ports and input hash that its container has, or is about to be created with. */
  reserved: (Claims & { hash: string }) | undefined;
  alive: boolean;
  /** Its container holds the update lock. */
  locked: boolean;
  /** It needs a new container, and the image is not known to be present. */
  awaitsImage: boolean;
  /** An operator or a user has stopped it, so a new container is created but not started. */
  staysStopped: boolean;
}>;

/** What a gate can see of the device. */
export type DeviceSnapshot = Readonly<{
  peers: readonly WorkloadSnapshot[];
  /** Maps a deployment to a workload of it that needs an image before any other workload of it may stop. */
  pendingPulls: ReadonlyMap<string, string>;
  /** True if the workload is running, and only the stop order can still delay its stop. */
  isStopping(name: string): boolean;
}>;

/** `retire` means that the device is being deleted. `force` says when the drain stops jobs that are still running. */
export type DrainState = { retire: boolean; force: "never" | "later" | "now" };

/** The spec for which the old container was removed. `downSince` is the monotonic time since which there has been none. */
export type InterruptedUpdate = { spec: WorkloadSpec; downSince?: number };

/** Everything that the planner knows about one workload. */
export type PlanInput = Pick<WorkloadSnapshot, "name" | "desired" | "settings"> & {
  container: Container | undefined;
  /** Any other containers that carry the workload's labels. */
  strays: readonly Container[];
  checkpoint: WorkloadCheckpoint | undefined;
  /** The health of the container's current run. */
  health: Health | undefined;
  imageReady: boolean;
  /** `drover restart --pull` is still waiting for its image. */
  mustPull: boolean;
  /** A rollback has restored inputs with which this job has succeeded, so it gets no new container. */
  isRestoredJob: boolean;
  unfinishedUpdate?: InterruptedUpdate;
  retries: Partial<Record<RetryKey, RetryState>>;
  /** Every workload on the device, including this one. */
  peers: readonly WorkloadSnapshot[];
  drain: DrainState | undefined;
  ages: Ages;
  monotonicNow: number;
  /** The wall-clock time. It is only recorded in intents, and no duration is computed from it. */
  now: number;
};

type CreateOperation = { type: "run" | "create"; spec: WorkloadSpec };

export type Operation =
  | CreateOperation
  /** If `spec` is set, the container's mounted files, secrets and networks are restored first. */
  | { type: "start"; container: Container; spec: WorkloadSpec | undefined }
  /** `initOnly` leaves the container initialized but not started, which takes it out of podman's restart loop. */
  | { type: "initOnly" | "cleanup"; container: Container }
  | { type: "stop" | "remove"; container: Container; timeout: number }
  /** Canceling a hand-over also releases the update lock that the agent took when it began. */
  | { type: "rename"; container: Container; name: string; cancelsHandOver: boolean };

export function createsContainer(operation: Operation): operation is CreateOperation {
  return operation.type === "run" || operation.type === "create";
}

export type Step = {
  operation: Operation;
  retryKey: RetryKey;
  /** Saved before the operation, so that after a crash the agent does not mistake its own stop for a user's. */
  intent?: WorkloadCheckpoint;
  /** The step runs only if the agent takes this container's update lock before the workload does. */
  lock?: Container;
  /** The step stops a container that is to be started or replaced next, so it waits until that start can go ahead. */
  reservesStart?: boolean;
};

export type Plan = {
  status: WorkerStatus;
  step?: Step;
  /** Says whether to pull the image now or after a backoff. A pull that the plan no longer asks for is canceled. */
  image?: "pull" | "later";
  /** The worker plans again after this many milliseconds, even if nothing happens. */
  wakeIn?: number;
};

export function earliest(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined || b === undefined ? (a ?? b) : Math.min(a, b);
}
