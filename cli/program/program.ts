import { Command, Option } from "commander";
import { version } from "../../core/util/version.ts";
import { fittedHelp } from "../../terminal/help.ts";
import { defineCommands } from "./define-commands.ts";

export function makeProgram(): Command {
  const program = new Command("drover")
    .description("Runs containers on fleets of Linux gateways")
    .version(version)
    .option("--context <file>", "the control plane to use; else DROVER_CONTEXT, or the one last saved")
    .addOption(new Option("-o, --output <format>", "how to print").choices(["table", "json", "yaml"]).default("table"))
    .configureHelp({ ...fittedHelp, showGlobalOptions: true })
    .showHelpAfterError("Add --help to see what it takes, with an example.")
    .exitOverride();

  defineCommands(program);
  return program;
}
