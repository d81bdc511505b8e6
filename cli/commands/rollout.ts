import { noRolloutError } from "../../core/catalog/rollout-state.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { type ChangeOptions, planAndCommit, submitChangeWith } from "../change/submit.ts";
import { Client } from "../client/client.ts";
import { printValue } from "../output/print.ts";
import { failureLines, rolloutLine } from "../output/rollout-output.ts";
import { waitAndReport } from "../wait/wait-and-report.ts";

export async function run(
  options: ChangeOptions,
  action: "status" | "pause" | "resume" | "abort",
  deployment: string,
): Promise<number> {
  const client = await Client.open(options);
  if (action !== "status") {
    const proposal = { type: "rollout", action, deployment } as const;
    if (options.dryRun) return submitChangeWith(client, proposal, options);
    await planAndCommit(client, proposal, options);
  }
  const [rollout] = (await client.call("query/rollouts", { names: [deployment] })).items;
  if (!rollout) throw noRolloutError(deployment);
  if (action === "resume" && options.wait)
    return waitAndReport(client, await client.call("query/change", { change: rollout.change }), options);
  printValue(options.output, rollout, () => [rolloutLine(rollout), ...failureLines(rollout)]);
  return exitCodes.done;
}
