import { Argument, Command, CommanderError, Option } from "commander";
import { messageOf } from "../core/errors.ts";
import { exitCodeOf, exitCodes } from "../core/exit-codes.ts";
import { printable } from "../core/text.ts";
import { version } from "../core/version.ts";
import { collect, durationOption, wholeNumber, withFiles, withWait } from "./options.ts";

type CommandModule = { run(options: never, ...args: never[]): Promise<number> };

const program = new Command("drover")
  .description("Runs containers on fleets of Linux gateways")
  .version(version)
  .option("--context <file>", "the control plane to use; else DROVER_CONTEXT, or the one last saved")
  .addOption(new Option("-o, --output <format>", "how to print").choices(["table", "json", "yaml"]).default("table"))
  .configureHelp({ showGlobalOptions: true })
  .exitOverride();

/** A command's code is loaded only when it runs. */
function define(usage: string, summary: string, load: () => Promise<CommandModule>, parent = program): Command {
  const command = parent.command(usage).description(summary);
  return command.action(async () => {
    const { run } = await load();
    process.exitCode = await run(command.optsWithGlobals() as never, ...(command.processedArgs as never[]));
  });
}

const allowEmpty = ["--allow-empty", "allow an edit after which a deployment matches no device"] as const;

withWait(
  withFiles(define("apply", "store documents, and wait for their workloads", () => import("./commands/apply.ts"))),
).option(...allowEmpty);

withFiles(define("plan", "show which containers an apply would touch", () => import("./commands/plan.ts"))).option(
  ...allowEmpty,
);

withWait(withFiles(define("delete", "remove deployments or devices, and wait", () => import("./commands/delete.ts"))))
  .addArgument(new Argument("[kind]").choices(["deployment", "deployments", "device", "devices"]))
  .argument("[names...]")
  .option("--force", "forget a device at once, and leave whatever runs there");

define("get", "list devices, deployments or workloads", () => import("./commands/get.ts"))
  .addArgument(
    new Argument("<kind>").choices(["devices", "deployments", "workloads", "device", "deployment", "workload"]),
  )
  .argument("[names...]")
  .option("--device <name>", "only on this device (repeatable)", collect)
  .option("--where <constraint>", "only on devices that match")
  .option("-w, --watch", "print again whenever it changes");

define("describe", "show everything about one device or deployment", () => import("./commands/describe.ts"))
  .addArgument(new Argument("<kind>").choices(["device", "deployment"]))
  .argument("<name>");

withWait(
  define("set <device> <key=value...>", "set a device's properties, and wait", () => import("./commands/set.ts")),
);

withWait(
  define("unset <device> <key...>", "remove a device's properties, and wait", () => import("./commands/unset.ts")),
);

withFiles(define("validate", "check files, offline", () => import("./commands/validate.ts")));

withFiles(define("convert", "print files as Drover documents, offline", () => import("./commands/convert.ts")));

define("match <constraint>", "list the devices that match", () => import("./commands/match.ts")).option(
  "-f, --file <path>",
  "try it offline on the Device in this file: exit 0 yes, 1 no, 2 invalid",
);

const token = program.command("token").description("manage enrolment tokens");
define("create", "make a token that lets devices enrol", () => import("./commands/token-create.ts"), token)
  .option("--uses <count>", "how many devices it can enrol", wholeNumber(1, 1_000_000), 1)
  .addOption(durationOption("--ttl <duration>", "how long it is good for", "1h"))
  .option("--device <name>", "only for this name, in which * stands for any text")
  .option("--replace", "allow taking the name of an enrolled device")
  .option("--property <key=value>", "give enrolled devices this property (repeatable)", collect);

define("local", "run the embedded control plane in the foreground", () => import("./commands/local.ts"))
  .requiredOption("--data <dir>", "where it keeps everything")
  .option("--port <port>", "the API's port; 0 is the one it had last, or a free one", wholeNumber(0, 65_535), 0);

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
