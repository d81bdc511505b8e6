import { Argument, type Command } from "commander";
import { addExamples } from "../../terminal/help.ts";
import { examples } from "./examples.ts";
import {
  addChangeOptions,
  addFileOptions,
  addRestartLimit,
  addWaitOptions,
  collect,
  durationOption,
  wholeNumber,
} from "./options.ts";

type Load = () => Promise<{ run(options: never, ...args: never[]): Promise<number> }>;

/** A command's code is loaded only when it runs. */
function define(parent: Command, usage: string, summary: string, load: Load): Command {
  const command = parent.command(usage).description(summary);
  return command.action(async () => {
    const options = { ...command.optsWithGlobals(), timeoutGiven: command.getOptionValueSource("timeout") === "cli" };
    process.exitCode = await (await load()).run(options as never, ...(command.processedArgs as never[]));
  });
}

const allowEmpty = ["--allow-empty", "allow an edit after which a deployment matches no device"] as const;
const force = ["--force", "replace containers even if they hold their lock file"] as const;
const forceAfter = ["--force-after <duration>", "after this long, stop the jobs that the drain waits for"] as const;

function defineChanges(program: Command): void {
  const change = (usage: string, summary: string, load: Load): Command =>
    addChangeOptions(define(program, usage, summary, load));

  const apply = change("apply", "store documents, and wait for their workloads", () => import("../commands/apply.ts"));
  const plan = define(
    program,
    "plan",
    "show which containers an apply would touch",
    () => import("../commands/plan.ts"),
  );
  for (const command of [apply.option(...force), addRestartLimit(plan)]) {
    addFileOptions(command)
      .option(...allowEmpty)
      .option("--prune", "delete the deployments that this folder once applied and no longer has")
      .option("--retry", "allow a revision that was rolled back, or start an aborted rollout again");
  }

  change(
    "rollback <deployment>",
    "go back to its last good revision, all at once",
    () => import("../commands/rollback.ts"),
  )
    .option("--to <change>", "go to the revision that it had at this change", wholeNumber(1, 2 ** 48))
    .option(...force);
  addWaitOptions(
    define(program, "rollout", "show or steer a deployment's rollout", () => import("../commands/rollout.ts")),
  )
    .addArgument(new Argument("<action>").choices(["status", "pause", "resume", "abort"]))
    .argument("<deployment>")
    .option("--no-wait", "after resume, return at once");
  addWaitOptions(
    define(program, "wait <change>", "wait for a change, as its command did", () => import("../commands/wait.ts")),
  );

  addFileOptions(change("delete", "remove deployments or devices, and wait", () => import("../commands/delete.ts")))
    .addArgument(
      new Argument("[kind]").choices(["deployment", "deployments", "device", "devices", "drainrule", "drainrules"]),
    )
    .argument("[names...]")
    .option("--force", "forget a device at once and leave whatever runs there; override lock files")
    .addOption(durationOption(...forceAfter).conflicts("force"));

  const set = change("set <device> <key=value...>", "set a device's properties", () => import("../commands/set.ts"));
  const unset = change("unset <device> <key...>", "remove a device's properties", () => import("../commands/unset.ts"));
  for (const command of [set, unset]) command.option(...force);

  change("stop <device> <workload>", "stop a workload until it is started again", () => import("../commands/stop.ts"));
  change(
    "start <device> <workload>",
    "start a stopped workload, or run a job again",
    () => import("../commands/start.ts"),
  );
  const restart = change("restart <device> <workload>", "restart a workload", () => import("../commands/restart.ts"));
  restart.option("--pull", "fetch the image again first, for a tag that has moved");

  const drain = change(
    "drain <device>",
    "stop its services, and wait for its jobs",
    () => import("../commands/drain.ts"),
  );
  drain.addOption(durationOption(...forceAfter));
  change("undrain <device>", "end a drain, and bring the services back", () => import("../commands/undrain.ts"));
}

function defineQueries(program: Command): void {
  const kinds = ["devices", "deployments", "workloads", "device", "deployment", "workload", "drainrules", "drainrule"];
  define(program, "get", "list devices, deployments or workloads", () => import("../commands/get.ts"))
    .addArgument(new Argument("<kind>").choices(kinds))
    .argument("[names...]")
    .option("--device <name>", "only on this device (repeatable)", collect)
    .option("--where <constraint>", "only on devices that match")
    .option("-w, --watch", "print again whenever it changes");

  define(program, "describe", "show everything about one device or deployment", () => import("../commands/describe.ts"))
    .addArgument(new Argument("<kind>").choices(["device", "deployment"]))
    .argument("<name>");

  define(
    program,
    "why <device> <workload>",
    "explain why it is there or not, and its last restart",
    () => import("../commands/why.ts"),
  );
  define(
    program,
    "history [kind] [name]",
    "list changes, newest first, or those of one name",
    () => import("../commands/history.ts"),
  ).option("--limit <count>", "how many", wholeNumber(1, 1_000_000), 50);

  define(program, "logs <device> <workload>", "print a container's output", () => import("../commands/logs.ts"))
    .option("--tail <lines>", "only the last lines", wholeNumber(0, 2 ** 31 - 1))
    .option("-f, --follow", "go on printing until the container ends");

  const match = define(
    program,
    "match <constraint>",
    "list the devices that match",
    () => import("../commands/match.ts"),
  );
  match.option("-f, --file <path>", "try it offline on the Device in this file: exit 0 yes, 1 no, 2 invalid");

  define(
    program,
    "schema",
    "print the JSON Schema of Drover's documents, for editors",
    () => import("../commands/schema.ts"),
  );
  addFileOptions(define(program, "validate", "check files, offline", () => import("../commands/validate.ts")));
  addFileOptions(
    define(program, "convert", "print files as Drover documents, offline", () => import("../commands/convert.ts")),
  );
}

function defineSetUp(program: Command): void {
  const token = program.command("token").description("manage enrolment tokens");
  define(token, "create", "make a token that lets devices enrol", () => import("../commands/token-create.ts"))
    .option("--uses <count>", "how many devices it can enrol", wholeNumber(1, 1_000_000), 1)
    .addOption(durationOption("--ttl <duration>", "how long it is good for", "1h"))
    .option("--device <name>", "only for this name, in which * stands for any text")
    .option("--replace", "allow taking the name of an enrolled device")
    .option("--property <key=value>", "give enrolled devices this property (repeatable)", collect);

  define(token, "list", "list the tokens that have not expired", () => import("../commands/token-list.ts"));
  define(token, "revoke <id>", "make a token useless", () => import("../commands/token-revoke.ts"));

  const secret = program.command("secret").description("manage secrets, and logins for registries");
  addChangeOptions(
    define(secret, "set <name>", "store the value on standard input", () => import("../commands/secret-set.ts")),
  )
    .option("--registry <host>", "it is the USER:PASSWORD for pulling from this registry")
    .option(...force);
  define(secret, "list", "list the secrets, without their values", () => import("../commands/secret-list.ts"));
  addChangeOptions(
    define(secret, "delete <name>", "erase one that is not in use", () => import("../commands/secret-delete.ts")),
  );

  define(program, "connect", "save a deployed stack as the context", () => import("../commands/connect.ts"))
    .option("--stack <name>", "the CloudFormation stack", "Drover")
    .option("--region <region>", "else the profile's, or AWS_REGION")
    .option("--profile <name>", "always sign with this AWS profile");

  define(
    program,
    "resync [devices...]",
    "send devices their targets again and have them report, as after a restore",
    () => import("../commands/resync.ts"),
  );

  define(program, "ui", "serve the web console on loopback", () => import("../commands/ui.ts"))
    .option("--port <port>", "by default 7420, or a free one if that is taken", wholeNumber(0, 65_535))
    .option("--no-open", "print its address, and open no browser");

  define(program, "local", "run the embedded control plane in the foreground", () => import("../commands/local.ts"))
    .requiredOption("--data <dir>", "where it keeps everything")
    .option("--listen <address>", "serve gateways on this address, and not on loopback alone")
    .option("--advertise <host>", "where gateways reach it, if not at that address")
    .option("--port <port>", "the API's port; 0 is the one it had last, or a free one", wholeNumber(0, 65_535), 0);
}

function defineCompletion(program: Command): void {
  define(
    program,
    "completion",
    "print a script that completes commands in a shell",
    () => import("../commands/completion.ts"),
  ).addArgument(new Argument("<shell>").choices(["bash", "zsh", "fish"]));
  program.command("__complete [words...]", { hidden: true }).action(async (words: string[]) => {
    const { candidatesAfter } = await import("./complete.ts");
    for (const candidate of candidatesAfter(program, words.slice(0, -1), words.at(-1) ?? ""))
      process.stdout.write(`${candidate}\n`);
  });
}

export function defineCommands(program: Command): void {
  defineChanges(program);
  defineQueries(program);
  defineSetUp(program);
  defineCompletion(program);
  addExamples(program, examples);
}
