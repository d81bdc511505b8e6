/** Node cannot open a pseudo-terminal without a native add-on, so `script` from util-linux opens it. */
import type { ChildProcess } from "node:child_process";
import { execa } from "execa";
import type { TerminalSize } from "../../core/protocol/sessions.ts";
import { listProcesses } from "../podman/processes.ts";

/**
 * Conmon applies only the first of the sizes that it reads at once, and `stty` sets rows and columns in two steps. So
 * podman is made to send the size again this long after the last change. An unchanged size does not disturb the command.
 */
const reminderDelaysMs = [1000, 10_000];

/** `isRaw` is for a command that has a terminal of its own further in, which must get every key. */
export function inTerminal(line: string, { rows, columns }: TerminalSize, isRaw: boolean): [string, ...string[]] {
  return ["script", "-qefc", `stty rows ${rows} cols ${columns}${isRaw ? " raw -echo" : ""}; ${line}`, "/dev/null"];
}

/** Resizes the terminal of one `script`. The kernel tells the programs on it about the new size. */
export class TerminalResizer {
  #reminders: NodeJS.Timeout[] = [];

  constructor(
    private readonly script: ChildProcess,
    private readonly runsPodman: boolean,
  ) {}

  async resize({ rows, columns }: TerminalSize): Promise<void> {
    const pid = await this.#commandPid();
    if (pid === undefined) return;
    await execa("stty", ["-F", `/proc/${pid}/fd/0`, "rows", `${rows}`, "cols", `${columns}`], { reject: false });
    if (!this.runsPodman) return;
    for (const reminder of this.#reminders) clearTimeout(reminder);
    this.#reminders = reminderDelaysMs.map((ms) => setTimeout(() => void this.#remind().catch(() => {}), ms).unref());
  }

  async #remind(): Promise<void> {
    const pid = await this.#commandPid();
    if (pid !== undefined) process.kill(pid, "SIGWINCH");
  }

  async #commandPid(): Promise<number | undefined> {
    if (this.script.exitCode !== null || this.script.signalCode !== null) return undefined;
    return (await listProcesses()).find(({ parent }) => parent === this.script.pid)?.pid;
  }
}
