import { randomUUID } from "node:crypto";
import type { Replies } from "../../core/api/schemas.ts";
import type { ChangeRequest } from "../../core/change/change-request.ts";
import { ConflictError, ValidationError } from "../../core/util/errors.ts";
import { retry } from "../../core/util/retry.ts";
import { plural, summarizeNames } from "../../core/util/text.ts";
import { WaitTracker } from "../../core/wait/tracker.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { Client } from "../client/client.ts";
import { printPlan } from "../output/plan-output.ts";
import { note, printValue, warn } from "../output/print.ts";
import type { CommonOptions } from "../program/options.ts";
import type { WaitOptions } from "../wait/poll.ts";
import { waitAndReport } from "../wait/wait-and-report.ts";
import { collectFindings } from "./findings.ts";

type Guards = { dryRun?: boolean; allowEmpty?: boolean; maxRestarts?: number };
export type ChangeOptions = CommonOptions & WaitOptions & Guards & { wait?: boolean; force?: boolean };

const mostReplans = 20;

/** Gives the warnings, or throws if a guard refuses the plan. */
function guard(
  proposal: ChangeRequest,
  plan: Replies["query/plan"],
  { dryRun, allowEmpty, maxRestarts }: Guards,
): string[] {
  const { warnings, refusals, emptied } = collectFindings(proposal, plan);
  if (emptied.length > 0 && !allowEmpty) {
    const typo = `${summarizeNames(emptied)} had devices and would match none; if that is meant, apply it with --allow-empty`;
    (dryRun ? warnings : refusals).push(typo);
  }
  const stops = plan.items.flatMap(({ device, stops }) => stops.map((workload) => `${device}/${workload}`)).sort();
  if (maxRestarts !== undefined && stops.length > maxRestarts) {
    refusals.push(
      `this would stop ${plural(stops.length, "running container")} (${summarizeNames(stops)}), and --max-restarts is ${maxRestarts}`,
    );
  }
  if (refusals.length > 0) throw new ValidationError(refusals.join("\n"));
  return warnings;
}

/** With `--max-restarts` it commits only onto the change that it planned against, and otherwise plans again. */
function commit(client: Client, proposal: ChangeRequest, guards: Guards, value?: string): Promise<Replies["changes"]> {
  const planAndCommit = async (): Promise<Replies["changes"]> => {
    const plan = await client.all("query/plan", { proposal });
    const warnings = guard(proposal, plan, guards);
    const exactly = guards.maxRestarts !== undefined;
    const committed = await client.call("changes", { proposal, id: randomUUID(), after: plan.head, exactly, value });
    for (const warning of warnings) warn(warning);
    return committed;
  };
  const retryIf = (error: Error): boolean => error instanceof ConflictError;
  return retry(planAndCommit, { attempts: mostReplans, minDelayMs: 25, maxDelayMs: 2000, retryIf });
}

/** The way of every change: plan, guard, commit, wait. Gives the exit code. */
export async function submitChangeWith(
  client: Client,
  proposal: ChangeRequest,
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
    return waitAndReport(client, committed, options);
  }
  const [rollout] =
    rollouts.length > 0 ? (await client.call("query/rollouts", { names: rollouts.map(({ name }) => name) })).items : [];
  const result = { change, stored, outcome: "accepted", counts: new WaitTracker(false).counts(), rollout };
  printValue(options.output, result, () => [stored ? `change ${change} accepted` : `unchanged, at change ${change}`]);
  return exitCodes.done;
}

export async function submitChange(
  proposal: ChangeRequest,
  options: ChangeOptions,
  secretValue?: string,
): Promise<number> {
  return submitChangeWith(await Client.open(options), proposal, options, secretValue);
}
