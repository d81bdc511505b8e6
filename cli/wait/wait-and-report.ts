import type { WaitTarget } from "../../core/api/schemas.ts";
import { rolloutTitle } from "../../core/rollout/shown.ts";
import type { FollowedRollout } from "../../core/rollout/view.ts";
import { sortedUnique } from "../../core/util/records.ts";
import { summarizeNames } from "../../core/util/text.ts";
import type { Outcome, WaitTracker } from "../../core/wait/tracker.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import type { Client } from "../client/client.ts";
import { note, printValue, warn } from "../output/print.ts";
import { failureLines } from "../output/rollout-output.ts";
import { describeCounts, type WaitDisplay, waitDisplay } from "../output/wait-display.ts";
import type { CommonOptions } from "../program/options.ts";
import { describeRecovery, followRollback, type RollbackResult } from "./follow-rollback.ts";
import { followRollouts } from "./follow-rollouts.ts";
import { exitOnInterrupt } from "./interrupt.ts";
import { type WaitOptions, waitFor } from "./poll.ts";

/** If the rollouts end differently, the first of these states decides the outcome. */
const outcomes = {
  paused: "failed",
  aborted: "failed",
  "rolled-back": "failed",
  superseded: "superseded",
  running: "unfinished",
} as const;

/** After a rollback, the workloads of the change itself are merely superseded, which is not worth showing. */
const hidden: WaitDisplay = { show() {}, end() {} };

/** Workload failures that a completed rollout has tolerated, under `maxFailed`, do not fail the command. */
function computeOutcome(tracker: WaitTracker, complete: boolean, rollouts: readonly FollowedRollout[]): Outcome {
  const isScheduled = ({ state, scheduled }: FollowedRollout): boolean => state === "running" && Boolean(scheduled);
  const states = new Set<string>(rollouts.filter((rollout) => !isScheduled(rollout)).map(({ state }) => state));
  const ofRollouts = Object.entries(outcomes).find(([state]) => states.has(state))?.[1];
  const outcome = ofRollouts ?? tracker.outcome(rollouts.map(({ deployment }) => deployment));
  if (outcome !== "done" && outcome !== "scheduled") return outcome;
  if (!complete) return "unfinished";
  return rollouts.some(isScheduled) ? "scheduled" : outcome;
}

type WaitResult = { outcome: Outcome; tracker: WaitTracker; rollouts: FollowedRollout[]; rollback?: RollbackResult };

/** Waits for a change's rollouts, and then for its workloads. */
export async function awaitOutcome(
  client: Client,
  committed: WaitTarget,
  options: WaitOptions,
  display: WaitDisplay,
): Promise<WaitResult> {
  const rollouts = await followRollouts(client, committed.watch.rollouts, options);
  for (const line of rollouts.flatMap(failureLines)) note(line);
  const rollback = await followRollback(client, rollouts, options, display);
  // If a rollout did not complete, the workloads are polled only once, to count them.
  const timeout = rollouts.every(({ state, scheduled }) => state === "completed" || scheduled) ? options.timeout : 0;
  const followed = committed.watch.rollouts.map((one, i) =>
    rollouts[i]?.scheduled ? { ...one, scheduled: true } : one,
  );
  const target = { ...committed, watch: { ...committed.watch, rollouts: followed } };
  const { tracker, complete } = await waitFor(client, target, { ...options, timeout }, rollback ? hidden : display);
  return { outcome: computeOutcome(tracker, complete, rollouts), tracker, rollouts, rollback };
}

const mainRollout = (rollouts: readonly FollowedRollout[]): FollowedRollout | undefined =>
  rollouts.find(({ state }) => state !== "completed") ?? rollouts[0];

/** `counts` is empty if the reader shows them in another way. */
function summarize({ rollouts, rollback }: WaitResult, counts: string): string {
  const rollout = mainRollout(rollouts);
  if (rollout?.scheduled)
    return `${counts && `${counts}; `}the ${rolloutTitle(rollout)} goes on by itself, and ${rollout.reason}`;
  if (!rollout || rollout.state === "completed") return counts;
  const ending = rollout.state === "rolled-back" ? "was rolled back" : `is ${rollout.state}`;
  return `the ${rolloutTitle(rollout)} ${ending}${rollback ? `; ${describeRecovery(rollback)}` : ""}`;
}

/** Returns what the CLI and the console say about a wait that has ended. */
export function describeResult(result: WaitResult, withCounts = true): { summary: string; warnings: string[] } {
  const { tracker } = result;
  const away = tracker.devices().flatMap(({ device, offline }) => (offline ? device : []));
  const draining = sortedUnique(
    tracker.listed().flatMap(({ device, verdict }) => (verdict === "draining" ? device : [])),
  );
  const warnings = [
    ...(away.length > 0 ? [`offline, and will catch up when they reconnect: ${summarizeNames(away, 10)}`] : []),
    ...(draining.length > 0 ? [`draining, and will catch up when undrained: ${summarizeNames(draining, 10)}`] : []),
  ];
  return { summary: summarize(result, withCounts ? describeCounts(tracker.counts()) : ""), warnings };
}

/** Waits for a change, prints the outcome, and returns the exit code. */
export async function waitAndReport(
  client: Client,
  committed: WaitTarget,
  options: CommonOptions & WaitOptions,
): Promise<number> {
  const { change, stored } = committed.watch;
  exitOnInterrupt(`change ${change} is still committed`);
  const ended = await awaitOutcome(client, committed, options, await waitDisplay());
  const { outcome, tracker, rollouts, rollback } = ended;
  const { summary, warnings } = describeResult(ended);
  for (const warning of warnings) warn(warning);
  const [counts, workloads, rollout] = [tracker.counts(), tracker.listed(), mainRollout(rollouts)];
  const result = { change, stored, outcome, counts, workloads, ...(rollout && { rollout, rollouts, rollback }) };
  printValue(options.output, result, () => [`change ${change} ${outcome}: ${summary}`]);
  return exitCodes[outcome];
}
