import { Command, CommanderError, Option } from "commander";
import { messageOf } from "../core/errors.ts";
import { exitCodeOf, exitCodes } from "../core/exit-codes.ts";
import { printable } from "../core/text.ts";
import { version } from "../core/version.ts";
import { defineCommands } from "./define-commands.ts";

const program = new Command("drover")
  .description("Runs containers on fleets of Linux gateways")
  .version(version)
  .option("--context <file>", "the control plane to use; else DROVER_CONTEXT, or the one last saved")
  .addOption(new Option("-o, --output <format>", "how to print").choices(["table", "json", "yaml"]).default("table"))
  .configureHelp({ showGlobalOptions: true })
  .exitOverride();

defineCommands(program);

// The reader has what it wanted, as with `| head`. A wait or a control plane goes on.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });
}

program.parseAsync().catch((error: unknown) => {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : exitCodes.refused;
    return;
  }
  // A line that is indented continues the one before it.
  const lines = messageOf(error).split("\n").map(printable);
  const text = lines.map((line) => `${line.startsWith(" ") ? "" : "error: "}${line}\n`).join("");
  process.stderr.write(text, () => process.exit(exitCodeOf(error)));
});
