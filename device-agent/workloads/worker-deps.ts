import type { Host } from "../host/host.ts";
import type { Log } from "../host/log.ts";
import type { Journal } from "../state/journal.ts";
import type { Engine } from "./engine.ts";
import type { Observer } from "./observer.ts";
import type { OperationSlots } from "./operation-slots.ts";
import type { DrainState, WorkloadSnapshot } from "./planner/types.ts";

/** What the workloads controller provides to each of its workers. */
export type WorkerDeps = {
  engine: Engine;
  observer: Observer;
  slots: OperationSlots;
  journal: Journal;
  host: Host;
  log: Log;
  /** Asks the control plane which of a workload's dependencies on other devices are met. */
  requestDependencies(workload: string, hash: string): void;
  getPeers(): WorkloadSnapshot[];
  getDrain(): DrainState | undefined;
  /** Called when a worker's snapshot, reported status or image usage has changed. */
  onChange(): void;
  /** Called when a workload has left the spec and has no containers left. */
  onFinished(workload: string): void;
  /** Called when a worker finds that the device is shutting down. */
  onShutdown(): void;
};
