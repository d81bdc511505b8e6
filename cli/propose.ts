import { randomUUID } from "node:crypto";
import type { Replies } from "../core/api.ts";
import type { Proposal } from "../core/change/proposal.ts";
import { Overtaken, Refusal } from "../core/errors.ts";
import { exitCodes } from "../core/exit-codes.ts";
import { Tally } from "../core/fleet/tally.ts";
import { retry } from "../core/retry.ts";
import { plural, someOf } from "../core/text.ts";
import { Client } from "./client.ts";
import { conclude } from "./conclude.ts";
import type { CommonOptions } from "./options.ts";
import { printPlan } from "./output/plan-output.ts";
import { note, printValue, warn } from "./output/print.ts";
import { findingsOf } from "./review.ts";
import type { WaitOptions } from "./wait.ts";

type Guards = { dryRun?: boolean; allowEmpty?: boolean; maxRestarts?: number };
export type ChangeOptions = CommonOptions & WaitOptions & Guards & { wait?: boolean; force?: boolean };

const mostReplans = 20;

/** Gives the warnings, or throws if a guard refuses the plan. */
function guard(proposal: Proposal, plan: Replies["query/plan"], { dryRun, allowEmpty, maxRestarts }: Guards): string[] {
  const { warnings, refusals, emptied } = findingsOf(proposal, plan);
  if (emptied.length > 0 && !allowEmpty) {
    const typo = `${someOf(emptied)} had devices and would match none; if that is meant, apply it with --allow-empty`;
    (dryRun ? warnings : refusals).push(typo);
  }
  const stops = plan.items.flatMap(({ device, stops }) => stops.map((workload) => `${device}/${workload}`)).sort();
  if (maxRestarts !== undefined && stops.length > maxRestarts) {
    refusals.push(
      `this would stop ${plural(stops.length, "running container")} (${someOf(stops)}), and --max-restarts is ${maxRestarts}`,
    );
  }
  if (refusals.length > 0) throw new Refusal(refusals.join("\n"));
  return warnings;
}

/** With `--max-restarts` it commits only onto the change that it planned against, and otherwise plans again. */
function commit(client: Client, proposal: Proposal, guards: Guards, value?: string): Promise<Replies["changes"]> {
  const planAndCommit = async (): Promise<Replies["changes"]> => {
    const plan = await client.all("query/plan", { proposal });
    const warnings = guard(proposal, plan, guards);
    const exactly = guards.maxRestarts !== undefined;
    const committed = await client.call("changes", { proposal, id: randomUUID(), after: plan.head, exactly, value });
    for (const warning of warnings) warn(warning);
    return committed;
  };
  const retryIf = (error: Error): boolean => error instanceof Overtaken;
  return retry(planAndCommit, { attempts: mostReplans, minDelayMs: 25, maxDelayMs: 2000, retryIf });
}

/** The way of every change: plan, guard, commit, wait. Gives the exit code. */
export async function proposeTo(
  client: Client,
  proposal: Proposal,
  options: ChangeOptions,
  secretValue?: string,
): Promise<number> {
  if (options.dryRun) {
    const plan = await client.all("query/plan", { proposal });
    const warnings = guard(proposal, plan, options);
    for (const warning of warnings) warn(warning);
    printPlan(options.output, plan, warnings);
    return exitCodes.done;
  }

  const committed = await commit(client, proposal, options, secretValue);
  const { change, stored, rollouts } = committed.watch;
  if (options.wait) {
    note(stored ? `change ${change} stored` : `nothing to store; at change ${change}`);
    return conclude(client, committed, options);
  }
  const [rollout] =
    rollouts.length > 0 ? (await client.call("query/rollouts", { names: rollouts.map(({ name }) => name) })).items : [];
  const result = { change, stored, outcome: "accepted", counts: new Tally(false).counts(), rollout };
  printValue(options.output, result, () => [stored ? `change ${change} accepted` : `unchanged, at change ${change}`]);
  return exitCodes.done;
}

export async function propose(proposal: Proposal, options: ChangeOptions, secretValue?: string): Promise<number> {
  return proposeTo(await Client.open(options), proposal, options, secretValue);
}
