import "./host/small-heap.ts";
import { Command, CommanderError, Option } from "commander";
import { errorMessage } from "../core/util/errors.ts";
import { printable } from "../core/util/text.ts";
import { version } from "../core/util/version.ts";
import { exitCodeFor, exitCodes } from "../terminal/exit-codes.ts";
import { addExamples, fittedHelp } from "../terminal/help.ts";
import { nameSources } from "./host/hardware.ts";

const program = new Command("drover-agent")
  .description("Makes this device's podman run what a Drover control plane says")
  .version(version)
  .configureHelp(fittedHelp)
  .showHelpAfterError("Add --help to see what it takes, with an example.")
  .exitOverride();

const stateOption = (): Option =>
  new Option("--state <dir>", "where the agent keeps its identity and last target").default("/var/lib/drover");

function define(name: string, summary: string): Command {
  return program.command(name).description(summary).addOption(stateOption());
}

/** Loaded only when it runs, as what `run` does not use would stay in its memory. */
const actionOf = (load: () => Promise<{ run(options: never): Promise<void> }>) => async (options: unknown) =>
  (await load()).run(options as never);

function addEnrollmentOptions(command: Command): Command {
  return command
    .addOption(new Option("--name <name>", "the device's name").conflicts("nameFrom"))
    .addOption(new Option("--name-from <source>", "take the name from the device").choices(nameSources))
    .addOption(new Option("--token <token>", 'from "drover token create"').conflicts("tokenFile"))
    .option("--token-file <file>", "read the token from a file");
}

const outputOption = (): Option =>
  new Option("-o, --output <format>", "how to print").choices(["table", "json"]).default("table");

addEnrollmentOptions(define("enroll", "make a key on this device, and trade a token for its certificate")).action(
  actionOf(() => import("./commands/enroll.ts")),
);

define("run", "run the agent in the foreground; containers keep running when it ends").action(
  actionOf(() => import("./commands/run.ts")),
);

addEnrollmentOptions(define("install", "install a systemd service, which enrols when it first can"))
  .option("--root <dir>", "install into an OS image that is mounted here", "/")
  .option("--no-start", "leave starting it to the next boot, as in an image that is being prepared")
  .action(actionOf(() => import("./commands/install.ts")));

define("status", "show what this device runs; needs no network")
  .addOption(outputOption())
  .action(actionOf(() => import("./commands/status.ts")));

define("doctor", "check podman, the clock, the disk, the certificate and the link")
  .addOption(outputOption())
  .action(actionOf(() => import("./commands/doctor.ts")));

addExamples(program, {
  enroll: ["drover-agent enroll --name gw-1 --token-file token.txt"],
  run: ["drover-agent run --state /var/lib/drover"],
  install: [
    "drover-agent install --name gw-1 --token-file token.txt",
    `drover-agent install --root /mnt/image --no-start --name-from ${nameSources[0]} --token-file token.txt`,
  ],
  status: ["drover-agent status -o json"],
  doctor: ["drover-agent doctor"],
});

// A log that nobody reads any more is no reason to stop.
process.stderr.on("error", () => {});

program.parseAsync().catch((error: unknown) => {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : exitCodes.refused);
  console.error(`error: ${printable(errorMessage(error))}`);
  process.exit(exitCodeFor(error));
});
