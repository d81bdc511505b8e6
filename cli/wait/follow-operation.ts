import { setTimeout as delay } from "node:timers/promises";
import { operationTitles } from "../../core/catalog/operation.ts";
import type { OperationView } from "../../core/rollout/operation-view.ts";
import { plural, summarizeNames } from "../../core/util/text.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { type Client, UnavailableError } from "../client/client.ts";
import { note, printValue, warn } from "../output/print.ts";
import { describeStages, failureLines } from "../output/rollout-output.ts";
import type { CommonOptions } from "../program/options.ts";
import { allowedQuietMs, measureProgress, rolloutPollMs, type Timeout } from "./follow-rollouts.ts";
import { exitOnInterrupt } from "./interrupt.ts";

const outcomes = { completed: "done", failed: "failed", canceled: "superseded", running: "unfinished" } as const;

function listNames({ count, names }: OperationView["offline"]): string {
  return count > 10 ? `${names.slice(0, 10).join(", ")} and ${count - 10} more` : summarizeNames(names, 10);
}

/** Returns a warning for each group of devices that the operation has not reached. */
export function listRemainder({ kind, tooOld, offline, state, done }: OperationView): string[] {
  const follows =
    state === "completed" && done > 0 && kind !== "reboot" ? "and will follow when they reconnect" : "and not reached";
  return [
    ...(tooOld.count > 0 ? [`left out, because their agents are too old: ${listNames(tooOld)}`] : []),
    ...(offline.count > 0 ? [`offline, ${follows}: ${listNames(offline)}`] : []),
  ];
}

export function warnOfRemainder(view: OperationView): void {
  for (const warning of listRemainder(view)) warn(warning);
}

/** The stages are named for a release, in which a device should not go offline. In an operation, that is part of the work. */
export function describeWave({ kind, wave, waves, devices }: OperationView): string {
  const { updating = 0, unreachable = 0, ...others } = devices;
  const busy = kind === "reboot" ? { rebooting: updating + unreachable } : { updating, reconnecting: unreachable };
  const stages = { ...others, ...Object.fromEntries(Object.entries(busy).filter(([, count]) => count > 0)) };
  return `wave ${wave} of ${waves}; ${describeStages(stages)}`;
}

export function describeProgress(view: OperationView): string {
  return `${operationTitles[view.kind]}: ${describeWave(view)}`;
}

export function describeOperation({ change, kind, state, done, reason }: OperationView): {
  outcome: (typeof outcomes)[keyof typeof outcomes];
  summary: string;
} {
  const endings = {
    running: `is still running; "drover wait ${change}" follows it`,
    canceled: "was canceled",
    completed: state,
    failed: state,
  };
  const summary = `the ${operationTitles[kind]} ${endings[state]}; done on ${plural(done, "device")}`;
  return { outcome: outcomes[state], summary: reason && state === "running" ? `${summary}; ${reason}` : summary };
}

/** Prints how an operation stands, and returns the exit code. */
function reportOperation(view: OperationView, { output }: CommonOptions): number {
  for (const line of failureLines(view)) note(line);
  warnOfRemainder(view);
  const { outcome, summary } = describeOperation(view);
  printValue(output, { ...view, outcome }, () => [`change ${view.change} ${outcome}: ${summary}`]);
  return exitCodes[outcome];
}

/** Polls until the operation has ended, or has made no progress for the timeout plus its soak time. */
export async function followOperation(
  client: Client,
  change: number,
  options: CommonOptions & Timeout,
): Promise<number> {
  exitOnInterrupt(`the operation goes on, unless you run "drover agent cancel ${change}"`);
  let view = await client.call("query/operation", { change });
  let [printed, best, progressedAt] = ["", 0, performance.now()];
  while (view.state === "running") {
    const line = describeProgress(view);
    if (line !== printed) note(line);
    if (measureProgress(view) > best) progressedAt = performance.now();
    [printed, best] = [line, Math.max(best, measureProgress(view))];
    const quiet = performance.now() - progressedAt;
    if (quiet > allowedQuietMs([view], options)) break;
    await delay(rolloutPollMs(view.admitted, quiet));
    try {
      view = await client.call("query/operation", { change });
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
      warn(error.message);
    }
  }
  return reportOperation(view, options);
}
