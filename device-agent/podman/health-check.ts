import type { Container } from "../workloads/container.ts";
import type { OnOutput } from "../workloads/engine.ts";
import { spawnWithMergedOutput } from "./cli.ts";

/** Runs the command in the container. Returns how the check failed, or undefined if it passed. */
export async function checkHealth(
  { id }: Container,
  command: readonly string[],
  deadlineMs: number,
  onOutput: OnOutput,
  signal: AbortSignal,
): Promise<string | undefined> {
  const check = spawnWithMergedOutput(["exec", id, ...command], { deadlineMs, signal });
  check.output.on("data", onOutput);
  const exitCode = await check.exitCode;
  return exitCode === 0 ? undefined : `the check exited with code ${exitCode}`;
}
