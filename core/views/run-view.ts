import * as z from "zod";
import { quietPeriodMs } from "../protocol/jobs.ts";
import { type DeviceRecord, isOnline } from "../status/device-record.ts";
import { findPlacement } from "../target/target.ts";
import { nextCronTime } from "../util/cron.ts";

export const RunView = z.object({
  device: z.string(),
  workload: z.string(),
  started: z.string().describe("By the device's clock."),
  ended: z.string().nullable().describe("Null while the run goes on."),
  exitCode: z
    .number()
    .nullable()
    .describe("Null while the run goes on, if a reboot or an update has ended it, or if it was stopped and exited 0."),
  failure: z.string().nullable().describe("How the run failed, if it did."),
});
export type RunView = z.infer<typeof RunView>;

/** The times come from a device, which could send any number. */
const toTime = (time: number): string => new Date(Math.min(Math.max(time, 0), 8.64e15)).toISOString();

export function runViews({ device, status }: DeviceRecord): RunView[] {
  return (status.report?.workloads ?? []).flatMap(({ name, job }) =>
    (job?.runs ?? []).map(({ started, ended, exitCode = null, failure = null }) => ({
      device: device.name,
      workload: name,
      started: toTime(started),
      ended: ended === undefined ? null : toTime(ended),
      exitCode,
      failure,
    })),
  );
}

/** A device does not report each run of a frequent job. Returns true if it may have had some since its last report. */
export function mayHaveUnreportedRuns(record: DeviceRecord, upTo: number): boolean {
  const { report } = record.status;
  if (!report || report.at >= upTo || !isOnline(record)) return false;
  return report.workloads.some(({ name, job, state }) => {
    const schedule = job && state !== "stopped" && findPlacement(record.target, name)?.resolved.settings.schedule;
    if (!schedule) return false;
    const last = job.runs.at(-1);
    const hasOpenRun = last?.quiet === true && last.ended === undefined;
    // A report can be stored after a scheduled time without having that run, if either the report or the run is late.
    const knownUpTo = Math.min(Math.max(last?.ended ?? report.at, report.at - quietPeriodMs), report.at);
    return hasOpenRun || (nextCronTime(schedule.cron, schedule.timezone, knownUpTo) ?? upTo) < upTo;
  });
}

/** Listing the runs of more devices than this does not make them all report. */
export const maxRefreshedDevices = 100;
