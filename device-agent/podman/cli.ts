import { execa } from "execa";

/** Its message is podman's own words. */
export class PodmanError extends Error {
  override name = "PodmanError";
}

export type CommandResult = { exitCode: number; stdout: string; stderr: string };
export type CallOptions = { deadlineMs?: number; signal?: AbortSignal };

/** Generous: the first start of a large image on an SD card takes minutes. */
export const startDeadline: CallOptions = { deadlineMs: 10 * 60_000 };

export function isDiskFull(complaint: string): boolean {
  return /no space left on device|disk is full|disk quota exceeded/i.test(complaint);
}

/** Drops the progress and warnings before the error, and the pointer to `--help` after it. */
export function extractErrorMessage(stderr: string): string {
  const start = stderr.search(/^Error: /m);
  const words = start < 0 ? stderr : stderr.slice(start + "Error: ".length);
  return words
    .replace(/^See '.*--help'\s*$/m, "")
    .replace(/\s+/g, " ")
    .trim();
}

/** Throws unless podman ran to an exit code. */
export async function tryPodman(
  args: string[],
  { deadlineMs = 60_000, signal }: CallOptions = {},
): Promise<CommandResult> {
  const result = await execa("podman", args, {
    timeout: deadlineMs,
    cancelSignal: signal,
    stdin: "ignore",
    reject: false,
    // An operation that has begun is left to finish when the agent goes, also on Ctrl-C.
    detached: true,
    // With these, podman would take a container for a part of the agent's service.
    env: { NOTIFY_SOCKET: undefined, INVOCATION_ID: undefined },
  });
  const { exitCode, stdout, stderr } = result;
  if (result.timedOut) throw new PodmanError(`podman ${args[0]} did not finish in ${deadlineMs / 1000} s`);
  if (exitCode !== undefined) return { exitCode, stdout, stderr };
  if (result.code === "ENOENT") throw new PodmanError("podman is not installed, or not on PATH");
  // Not execa's message, which holds the arguments and with them the workload's variables.
  throw new PodmanError(`podman ${args[0]} ended with ${result.signal ?? result.code}`);
}

export function toPodmanError({ exitCode, stderr }: CommandResult): PodmanError {
  return new PodmanError(extractErrorMessage(stderr) || `podman exited with code ${exitCode}`);
}

export async function podman(args: string[], options?: CallOptions): Promise<string> {
  const outcome = await tryPodman(args, options);
  if (outcome.exitCode !== 0) throw toPodmanError(outcome);
  return outcome.stdout;
}

export async function podmanVersion(): Promise<string> {
  return (await podman(["--version"])).split(" ").at(-1) ?? "";
}
