import { randomUUID } from "node:crypto";
import type { Proposal } from "../core/change/proposal.ts";
import { Refusal } from "../core/errors.ts";
import { exitCodes } from "../core/exit-codes.ts";
import { Tally } from "../core/fleet/tally.ts";
import { sortedUnique } from "../core/records.ts";
import { someOf } from "../core/text.ts";
import { Client } from "./client.ts";
import type { CommonOptions } from "./options.ts";
import { printPlan } from "./output/plan-output.ts";
import { note, printValue, warn } from "./output/print.ts";
import { describeCounts, waitDisplay } from "./output/wait-display.ts";
import { findingsOf } from "./review.ts";
import { type WaitOptions, waitFor } from "./wait.ts";

export type ChangeOptions = CommonOptions &
  WaitOptions & { wait?: boolean; dryRun?: boolean; allowEmpty?: boolean; force?: boolean };

/** The way of every change: plan, guard, commit, wait. Gives the exit code. */
export async function propose(proposal: Proposal, options: ChangeOptions, secretValue?: string): Promise<number> {
  const client = await Client.open(options);
  const plan = await client.all("query/plan", { proposal });
  const { warnings, refusals, emptied } = findingsOf(proposal, plan);
  if (emptied.length > 0 && !options.allowEmpty) {
    const typo = `${someOf(emptied)} had devices and would match none; if that is meant, apply it with --allow-empty`;
    (options.dryRun ? warnings : refusals).push(typo);
  }
  if (refusals.length > 0) throw new Refusal(refusals.join("\n"));
  for (const warning of warnings) warn(warning);
  if (options.dryRun) {
    printPlan(options.output, plan, warnings);
    return exitCodes.done;
  }

  const committed = await client.call("changes", { proposal, id: randomUUID(), after: plan.head, value: secretValue });
  const { change, stored } = committed.watch;
  if (!options.wait) {
    const result = { change, stored, outcome: "accepted", counts: new Tally(false).counts() };
    printValue(options.output, result, () => [stored ? `change ${change} accepted` : `unchanged, at change ${change}`]);
    return exitCodes.done;
  }

  process.once("SIGINT", () => {
    note(`\nno longer waiting; change ${change} stands`);
    process.exit(130);
  });
  note(stored ? `change ${change} stored` : `nothing to store; at change ${change}`);
  const { tally, complete } = await waitFor(client, committed, options, waitDisplay());
  const outcome = !complete && tally.outcome() === "done" ? "unfinished" : tally.outcome();
  const [counts, devices] = [tally.counts(), tally.devices()];
  const away = devices.filter(({ offline }) => offline).map(({ device }) => device);
  if (away.length > 0) warn(`offline, and will catch up on return: ${someOf(away, 10)}`);
  const workloads = devices.flatMap(({ device, workloads }) => workloads.map((row) => ({ device, ...row })));
  const draining = sortedUnique(workloads.flatMap(({ device, verdict }) => (verdict === "draining" ? device : [])));
  if (draining.length > 0) warn(`draining, and will catch up when undrained: ${someOf(draining, 10)}`);
  printValue(options.output, { change, stored, outcome, counts, workloads }, () => [
    `change ${change} ${outcome}: ${describeCounts(counts)}`,
  ]);
  return exitCodes[outcome];
}
