import { Command, CommanderError, Option } from "commander";
import { messageOf } from "../core/errors.ts";
import { exitCodeOf, exitCodes } from "../core/exit-codes.ts";
import { printable } from "../core/text.ts";
import { version } from "../core/version.ts";
import { nameSources } from "./device-name.ts";

const program = new Command("drover-agent")
  .description("Makes this device's podman run what a Drover control plane says")
  .version(version)
  .exitOverride();

const stateOption = (): Option =>
  new Option("--state <dir>", "where the agent keeps its identity and last target").default("/var/lib/drover");

program
  .command("enroll")
  .description("make a key on this device, and trade a token for its certificate")
  .addOption(stateOption())
  .addOption(new Option("--name <name>", "the device's name").conflicts("nameFrom"))
  .addOption(new Option("--name-from <source>", "take the name from the device").choices(nameSources))
  .addOption(new Option("--token <token>", 'from "drover token create"').conflicts("tokenFile"))
  .option("--token-file <file>", "read the token from a file")
  .action(async (options) => (await import("./commands/enroll.ts")).enroll(options));

program
  .command("run")
  .description("run the agent in the foreground; containers keep running when it ends")
  .addOption(stateOption())
  .action(async (options) => (await import("./commands/run.ts")).run(options));

// A log that nobody reads any more is no reason to stop.
process.stderr.on("error", () => {});

program.parseAsync().catch((error: unknown) => {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : exitCodes.refused);
  console.error(`error: ${printable(messageOf(error))}`);
  process.exit(exitCodeOf(error));
});
