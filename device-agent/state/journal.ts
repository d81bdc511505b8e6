/**
 * The journal stores each workload's checkpoint. On disk it uses the names of release 0.1.0, so that an agent can be
 * upgraded or downgraded without losing track of who stopped what. This module translates in both directions.
 */

import * as z from "zod";
import { WorkloadSettings } from "../../core/protocol/workload-spec.ts";
import { mapValues, omit } from "../../core/util/records.ts";
import { isTracked, WorkloadCheckpoint } from "../workloads/checkpoint/checkpoint.ts";
import { JobHistory } from "../workloads/checkpoint/job-history.ts";
import type { Stored } from "./stored.ts";

const JournalEntry = z.object({
  checkpoint: WorkloadCheckpoint.optional(),
  settings: WorkloadSettings,
  /** The ID of the last operator action that was applied. */
  action: z.number().optional(),
  /** The ID of the boot in which the workload was last inspected. */
  boot: z.string().optional(),
  jobs: JobHistory.optional(),
  /** The workload has left the device, and the entry remains only for `jobs`. */
  departed: z.boolean().optional(),
});

/** The entries by workload name. */
export type JournalEntries = Record<string, z.infer<typeof JournalEntry>>;
export type Journal = Stored<JournalEntries>;

const maxDepartedJobs = 50;

/** Removes a workload's entry, except for the history of a job, because a rollback may bring the job back. */
export function withoutWorkload(entries: JournalEntries, name: string, jobs: JobHistory | undefined): JournalEntries {
  const others = omit(entries, [name]);
  if (!jobs?.succeeded.length) return others;
  const departed = Object.keys(others).filter((other) => others[other]?.departed);
  return { ...omit(others, departed.slice(0, 1 - maxDepartedJobs)), [name]: { settings: {}, jobs, departed: true } };
}

const storedPhases: Record<WorkloadCheckpoint["phase"], string> = {
  pendingStart: "due",
  running: "up",
  stopping: "halting",
  enteringBackoff: "holding",
  backoff: "held",
  stopped: "stopped",
  completed: "ended",
  completedAndRemoved: "cleared",
  removing: "removing",
  replacingStopped: "replacing-stopped",
};

/** On disk, this value in place of the boot ID stands for `shuttingDown`. */
const shutdownMarker = "shutdown";

function toStoredCheckpoint(checkpoint: WorkloadCheckpoint): object {
  const phase = storedPhases[checkpoint.phase];
  if (!isTracked(checkpoint)) return { ...checkpoint, phase };
  const { shuttingDown, boot, ...fields } = checkpoint;
  const next = checkpoint.phase === "stopping" ? storedPhases[checkpoint.next] : undefined;
  return { ...fields, phase, next, boot: shuttingDown ? shutdownMarker : boot };
}

function fromStoredCheckpoint({ phase, next, boot, ...fields }: Record<string, unknown>): object {
  const parsePhase = (stored: unknown) => Object.entries(storedPhases).find(([, name]) => name === stored)?.[0];
  const bootFields = boot === shutdownMarker ? { shuttingDown: true } : { boot };
  return { ...fields, ...bootFields, phase: parsePhase(phase), next: parsePhase(next) };
}

export function toStoredJournal(entries: JournalEntries): object {
  return mapValues(entries, ({ checkpoint, ...entry }) => ({
    memory: checkpoint && toStoredCheckpoint(checkpoint),
    ...entry,
  }));
}

/** Parses the journal as it is stored. */
export const StoredJournal: z.ZodType<JournalEntries> = z.record(
  z.string(),
  z
    .looseObject({ memory: z.looseObject({}).optional() })
    .transform(({ memory, ...entry }): unknown => ({ ...entry, checkpoint: memory && fromStoredCheckpoint(memory) }))
    .pipe(JournalEntry),
);

/** Records when the device first received a drain that will be forced. */
export const DrainStart = z
  .object({ id: z.number(), boot: z.string(), uptimeMs: z.number(), forced: z.boolean() })
  .nullable();
export type DrainStart = z.infer<typeof DrainStart>;
