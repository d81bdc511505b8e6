import { operationTitles } from "../../core/catalog/operation.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { plural } from "../../core/util/text.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { Client } from "../client/client.ts";
import { printValue } from "../output/print.ts";
import { type CommonOptions, parseChangeNumber } from "../program/options.ts";

export async function run(options: CommonOptions, text: string): Promise<number> {
  const change = parseChangeNumber(text);
  const view = await (await Client.open(options)).call("operations/cancel", { change });
  const title = `the ${operationTitles[view.kind]} of change ${change}`;
  if (view.state !== "canceled") throw new ValidationError(`${title} has already ${view.state}`);
  const begun = view.kind === "reboot" && view.admitted > view.done ? "; a device that has begun it still reboots" : "";
  printValue(options.output, view, () => [
    `${title} is canceled; it was done on ${plural(view.done, "device")}${begun}`,
  ]);
  return exitCodes.done;
}
