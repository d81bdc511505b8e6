import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { constants, homedir } from "node:os";
import { PassThrough } from "node:stream";
import { join as shellJoin } from "shlex";
import { type SessionAction, type SessionOffer, TerminalSize } from "../../core/protocol/sessions.ts";
import type { Channel } from "../../session/multiplex.ts";
import { commandLine, withoutServiceVariables } from "../podman/cli.ts";
import { CommandProcesses } from "./command-processes.ts";
import { findRunningContainer, type SessionContext, type SessionHandler } from "./context.ts";
import { inTerminal, TerminalResizer } from "./terminal.ts";

type CommandAction = Extract<SessionAction, { type: "exec" | "shell" }>;

/** Runs one command. Its channels are `/run` for its input and output, `/stderr`, and `/resize/ROWS/COLUMNS`. */
export function commandHandler(action: CommandAction, offer: SessionOffer, context: SessionContext): SessionHandler {
  const { command, stdin, terminal } = action;
  const stderr = new PassThrough();
  const processes = new CommandProcesses(context.directory.path);
  let running: { child: ChildProcessWithoutNullStreams; exited: Promise<object> } | undefined;
  let resizer: TerminalResizer | undefined;

  function buildCommand(): string[] {
    if (action.type === "shell") return command.length > 0 ? command : [process.env.SHELL ?? "/bin/sh", "-l"];
    const id = findRunningContainer(context, action.workload, offer);
    const flags = [
      stdin || terminal ? "--interactive" : [],
      terminal ? ["--tty", `--env=TERM=${terminal.type}`] : [],
    ].flat();
    return commandLine(["exec", "--detach-keys=", `--env=${processes.containerMarker}`, ...flags, id, ...command]);
  }

  async function run(channel: Channel): Promise<void> {
    if (running) throw new Error("a session runs its command only once");
    // The shell turns a missing program into the usual message and exit code.
    const line = `exec ${shellJoin(buildCommand())}`;
    const [file, ...args] = terminal ? inTerminal(line, terminal, action.type === "exec") : ["/bin/sh", "-c", line];
    const env = {
      ...process.env,
      ...withoutServiceVariables,
      ...processes.hostEnv,
      ...(terminal && { TERM: terminal.type, SHELL: "/bin/sh" }),
    };
    const child = spawn(file, args, { env, cwd: homedir(), detached: true });
    const exited = new Promise<object>((resolve) =>
      child.once("close", (code, signal) =>
        resolve({ exitCode: code ?? 128 + (signal ? constants.signals[signal] : 0) }),
      ),
    );
    running = { child, exited };
    if (terminal) resizer = new TerminalResizer(child, action.type === "exec");
    await once(child, "spawn").catch((error) => Promise.reject(new Error(`${file} cannot be run: ${error.code}`)));
    void processes.remember(child.pid ?? 0);
    const stream = channel.accept(exited);
    child.stdout.pipe(stream);
    child.stderr.pipe(stderr);
    // A command may end without reading its input.
    child.stdin.on("error", () => stream.resume());
    if (stdin) stream.pipe(child.stdin);
    else if (!terminal) child.stdin.end();
  }

  return {
    async open(channel) {
      const [, name, rows, columns] = channel.path.split("/");
      if (name === "run") return run(channel);
      if (name === "stderr") return void stderr.pipe(channel.accept());
      const size = TerminalSize.parse({ rows: Number(rows), columns: Number(columns) });
      await resizer?.resize(size);
      channel.accept().resume().end();
    },
    async close() {
      const { child, exited } = running ?? {};
      if (child?.pid === undefined) return;
      for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.destroy();
      if (child.exitCode === null && child.signalCode === null) await processes.end(child.pid, exited);
      await processes.forget();
    },
  };
}
