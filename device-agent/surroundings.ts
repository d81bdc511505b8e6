import type { Engine } from "./engine.ts";
import type { Log } from "./log.ts";
import type { Observer } from "./observer.ts";
import type { OperationSlots } from "./operation-slots.ts";
import type { Draining, Peer } from "./planner/situation.ts";
import type { Journal } from "./state/journal.ts";

/** The machine that the agent runs on. */
export type Host = { boot: string; now(): number; uptimeMs(): number; isShuttingDown(): Promise<boolean> };

/** What a workload's queue works with. */
export type Surroundings = {
  engine: Engine;
  observer: Observer;
  slots: OperationSlots;
  journal: Journal;
  host: Host;
  log: Log;
  /** Asks the control plane after a workload's dependencies on other devices. */
  ask(workload: string, hash: string): void;
  peers(): Peer[];
  drain(): Draining | undefined;
  /** What others see of the workload has changed. */
  changed(workload: string): void;
  /** Nothing is left of the workload. */
  finished(workload: string): void;
  shuttingDown(): void;
};
