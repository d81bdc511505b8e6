import type { Log } from "../host/log.ts";
import type { Journal } from "../state/journal.ts";
import type { Engine } from "./engine.ts";
import type { Observer } from "./observer.ts";
import type { OperationSlots } from "./operation-slots.ts";
import type { DrainState, WorkloadSnapshot } from "./planner/types.ts";

/** The machine that the agent runs on. */
export type Host = { boot: string; now(): number; uptimeMs(): number; isShuttingDown(): Promise<boolean> };

/** What a workload's queue works with. */
export type WorkerDeps = {
  engine: Engine;
  observer: Observer;
  slots: OperationSlots;
  journal: Journal;
  host: Host;
  log: Log;
  /** Asks the control plane after a workload's dependencies on other devices. */
  ask(workload: string, hash: string): void;
  peers(): WorkloadSnapshot[];
  drain(): DrainState | undefined;
  /** What others see of the workload has changed. */
  changed(workload: string): void;
  /** Nothing is left of the workload. */
  finished(workload: string): void;
  shuttingDown(): void;
};
