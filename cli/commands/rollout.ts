import { noRolloutError } from "../../core/catalog/rollout-state.ts";
import { rolloutsToShow } from "../../core/rollout/shown.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { type ChangeOptions, planAndCommit, submitChangeWith } from "../change/submit.ts";
import { Client } from "../client/client.ts";
import { printValue } from "../output/print.ts";
import { rolloutDetailLines } from "../output/rollout-output.ts";
import { waitAndReport } from "../wait/wait-and-report.ts";

export async function run(
  options: ChangeOptions & { secret?: string },
  action: "status" | "pause" | "resume" | "abort",
  deployment: string,
): Promise<number> {
  const { secret } = options;
  const client = await Client.open(options);
  let affected: number | undefined;
  if (action !== "status") {
    const proposal = { type: "rollout", action, deployment, secret } as const;
    if (options.dryRun) return submitChangeWith(client, proposal, options);
    affected = (await planAndCommit(client, proposal, options)).watch.rollouts[0]?.id;
  }
  const { items } = await client.call("query/rollouts", { names: [deployment] });
  const [rollout, ...others] = rolloutsToShow(items.filter((one) => secret === undefined || one.secret === secret));
  if (!rollout) throw noRolloutError(deployment, secret);
  if (action === "resume" && options.wait)
    return waitAndReport(client, await client.call("query/change", { change: affected ?? rollout.change }), options);
  printValue(options.output, { ...rollout, others }, () => [rollout, ...others].flatMap(rolloutDetailLines));
  return exitCodes.done;
}
