/**
 * The state of one scheduled job, and the pure function that advances it.
 *
 * A job's worker knows nothing of schedules. Between runs it is told that the workload is stopped, so it creates the
 * container and leaves it alone, through reboots and updates too. A run is a `start` action with a new id, and a timeout is
 * a stop. The worker's own guarantees therefore apply: an action is performed once, and runs cannot overlap.
 */

import * as z from "zod";
import { JobRun, keptRuns, quietPeriodMs, type ScheduleSpec } from "../../core/protocol/jobs.ts";
import { OperatorOverride } from "../../core/protocol/overrides.ts";
import type { WorkloadReport } from "../../core/protocol/status.ts";
import { nextCronTime } from "../../core/util/cron.ts";
import { clockToleranceMs } from "../host/trusted-clock.ts";
import { type Container, isAlive } from "../workloads/container.ts";
import { isInspected } from "../workloads/run-details.ts";

const CurrentRun = JobRun.extend({
  hash: z.string(),
  /** The container's start time from before this run. `hasStarted` is set once that has changed. */
  previousStart: z.number(),
  hasStarted: z.boolean().optional(),
  /** The timeout counts from this uptime of this boot, and starts again when the container does. */
  boot: z.string(),
  uptimeMs: z.number(),
  /** The run is being stopped, for this reason. */
  ending: z.enum(["timeout", "superseded"]).optional(),
});
type CurrentRun = z.infer<typeof CurrentRun>;

const JobState = z.object({
  /** The last action that the worker was given, and the last of the operator's that has been dealt with. */
  action: OperatorOverride.shape.action,
  operatorActionId: z.number(),
  /** The times of this schedule up to `handledUpTo` have been run or skipped. */
  schedule: z.string().optional(),
  handledUpTo: z.number().optional(),
  current: CurrentRun.optional(),
  /** A person has stopped the container on the device, which suspends the schedule. */
  isSuspended: z.boolean().optional(),
  runs: z.array(JobRun),
  failedHash: z.string().optional(),
  lastAnnounced: z.number().optional(),
});
export type JobState = z.infer<typeof JobState>;

export const JobStates = z.record(z.string(), JobState);
export type JobStates = z.infer<typeof JobStates>;

export type Job = { hash: string; schedule: ScheduleSpec; override: OperatorOverride };

export type JobInput = Job & {
  /** The worker's own row and container. */
  row: WorkloadReport | undefined;
  container: Container | undefined;
  /** The id of the last action that the worker has applied. */
  appliedActionId: number;
  isStoppedByUser: boolean;
  isDraining: boolean;
  isClockTrusted: boolean;
  now: number;
  boot: string;
  uptimeMs: number;
};

export function isAtRest(row: WorkloadReport | undefined): boolean {
  return row?.state === "stopped" || row?.state === "succeeded" || row?.state === "failed";
}

/** An action from before the job had a state counts as performed, as it does for a worker. */
export function newJobState({ action }: OperatorOverride): JobState {
  return { action, operatorActionId: action?.id ?? 0, runs: [] };
}

export function findRequestedAction(
  { operatorActionId }: JobState,
  { action, stopped }: OperatorOverride,
): OperatorOverride["action"] {
  return action && action.id > operatorActionId && !stopped ? action : undefined;
}

/** Returns the override that makes the worker do what the job's state says. */
export function toWorkerOverride(
  { current, isSuspended, action, operatorActionId }: JobState,
  { hash, override }: Job,
): OperatorOverride {
  const mayRun = isSuspended || (current?.hash === hash && !current.ending);
  return { ...override, action, handledActionId: operatorActionId, stopped: override.stopped || !mayRun || undefined };
}

export function toRun({ started, action, quiet }: CurrentRun): JobRun {
  return { started, action, quiet };
}

function beginRun(state: JobState, input: JobInput, requested?: number): JobState {
  const { hash, container, now, boot, uptimeMs } = input;
  const isQuiet = requested === undefined && Math.abs(now - (state.lastAnnounced ?? 0)) < quietPeriodMs;
  const previousStart = container?.startedAt ?? 0;
  return {
    ...state,
    current: { hash, started: now, previousStart, boot, uptimeMs, action: requested, quiet: isQuiet || undefined },
    isSuspended: undefined,
    lastAnnounced: isQuiet ? state.lastAnnounced : now,
    handledUpTo: input.isClockTrusted ? Math.max(now, state.handledUpTo ?? 0) : state.handledUpTo,
  };
}

function withAction(state: JobState, { appliedActionId }: JobInput, kind: "start" | "restart" | "pull"): JobState {
  return {
    ...state,
    action: { id: Math.max(appliedActionId, state.action?.id ?? 0, state.operatorActionId) + 1, kind },
  };
}

function describeFailure({ ending }: CurrentRun, { row, schedule }: JobInput): string | undefined {
  if (ending === "timeout" && row?.state !== "succeeded")
    return `timed out after ${(schedule.timeoutMs ?? 0) / 1000} s`;
  return row?.state === "failed" && !ending ? (row.reason ?? "failed").slice(0, 100) : undefined;
}

function endRun(state: JobState, current: CurrentRun, input: JobInput): JobState {
  const { container, row, now, isClockTrusted } = input;
  const hasExited =
    current.hasStarted &&
    container?.hash === current.hash &&
    container.state === "exited" &&
    row?.exitReason !== "Reboot";
  const failure = describeFailure(current, input);
  const hasSucceeded = row?.state === "succeeded" && row.hash === current.hash;
  // Many programs exit 0 on SIGTERM, and every reader takes that code without a failure for a success.
  const isCodeKept = hasExited && (container.exitCode !== 0 || failure !== undefined);
  const exitCode = hasSucceeded ? 0 : isCodeKept ? container.exitCode : undefined;
  const ended = Math.max(hasExited && container.finishedAt > 0 ? container.finishedAt : now, current.started);
  const runs =
    current.hasStarted || failure ? [...state.runs, { ...toRun(current), ended, exitCode, failure }] : state.runs;
  return {
    ...state,
    current: undefined,
    runs: runs.slice(-keptRuns),
    failedHash: failure ? current.hash : exitCode === 0 ? undefined : state.failedHash,
    isSuspended: input.isStoppedByUser || undefined,
    // The times that passed during the run are skipped. Those that passed while the device was off are not.
    handledUpTo:
      hasExited && isClockTrusted ? Math.max(Math.min(ended, now), state.handledUpTo ?? 0) : state.handledUpTo,
  };
}

function followRun(state: JobState, known: CurrentRun, input: JobInput): JobState {
  const { container, hash, schedule, boot, uptimeMs } = input;
  let current = known.boot === boot ? known : { ...known, boot, uptimeMs };
  if (container?.hash === current.hash && container.startedAt > 0 && container.startedAt !== current.previousStart)
    current = {
      ...current,
      hasStarted: true,
      started: container.startedAt,
      uptimeMs: current.hasStarted ? current.uptimeMs : uptimeMs,
    };
  if (current.hash !== hash) current = { ...current, ending: current.ending ?? "superseded" };
  if (isAtRest(input.row)) return endRun(state, current, input);
  const isOverdue = uptimeMs - current.uptimeMs >= (schedule.timeoutMs ?? Number.POSITIVE_INFINITY);
  // Until podman has answered, a restarted agent does not know whether the run began later than it was recorded.
  const isKnown = input.row !== undefined && isInspected(input.row);
  // A run that is starting only now, as after the agent was down, is about to get its whole timeout.
  const hasTimedOut = isOverdue && isKnown && (current.hasStarted || input.row?.state !== "starting");
  return { ...state, current: hasTimedOut && !current.ending ? { ...current, ending: "timeout" } : current };
}

function followRequest(state: JobState, input: JobInput): JobState {
  const requested = findRequestedAction(state, input.override);
  const { current } = state;
  if (!requested || current?.ending || (!current && !isAtRest(input.row))) return state;
  const handled = { ...state, operatorActionId: requested.id };
  if (current && requested.kind === "start")
    return { ...handled, current: { ...current, action: requested.id, quiet: undefined } };
  // A restart first ends the run that is going on, and is looked at again after that.
  if (current) return { ...state, current: { ...current, ending: "superseded" } };
  return withAction(beginRun(handled, input, requested.id), input, requested.kind);
}

/** A new schedule starts from now, and so does one that was last followed on a clock that was far ahead. */
function withCurrentSchedule(state: JobState, { schedule: { cron, timezone }, now }: JobInput): JobState {
  const schedule = `${timezone} ${cron}`;
  const isKnown = state.schedule === schedule && (state.handledUpTo ?? 0) <= now + clockToleranceMs;
  return isKnown ? state : { ...state, schedule, handledUpTo: now };
}

/**
 * Skips the scheduled times that fell before or during a run. `endRun` misses those of a run that began late, and those of
 * a run whose container an update replaces.
 */
function withoutCoveredTimes(state: JobState, { container, hash, now }: JobInput): JobState {
  const { current, runs, handledUpTo = 0 } = state;
  const isBeingReplaced = current?.hasStarted && current.hash !== hash && container?.hash === current.hash;
  const coveredUpTo = isBeingReplaced && isAlive(container) ? now : (runs.at(-1)?.started ?? 0);
  return coveredUpTo > handledUpTo && coveredUpTo <= now ? { ...state, handledUpTo: coveredUpTo } : state;
}

/** Returns when the next run is due, which is in the past after downtime. */
export function nextRunAt({ handledUpTo }: JobState, { cron, timezone }: ScheduleSpec): number {
  return (
    (handledUpTo === undefined ? undefined : nextCronTime(cron, timezone, handledUpTo)) ?? Number.POSITIVE_INFINITY
  );
}

export function advanceJob(known: JobState, input: JobInput): JobState {
  const { row, container, override, isDraining, isClockTrusted, schedule, now } = input;
  let state = isClockTrusted ? withoutCoveredTimes(withCurrentSchedule(known, input), input) : known;
  if (state.current) state = followRun(state, state.current, input);
  else if (state.isSuspended && !input.isStoppedByUser && row && row.state !== "pending") {
    // The person has started the container again, which is a run like any other.
    const resumed = beginRun(state, { ...input, container: container && { ...container, startedAt: 0 } });
    return override.stopped ? { ...state, isSuspended: undefined } : resumed;
  }
  // The worker must first be told that a run has ended, or it would not report on the next one afresh.
  if (known.current && !state.current) return state;
  state = followRequest(state, input);
  const isFree = !state.current && !state.isSuspended && !override.stopped && !isDraining && isAtRest(row);
  if (!isFree || !isClockTrusted || nextRunAt(state, schedule) > now) return state;
  return withAction(beginRun(state, input), input, "start");
}
