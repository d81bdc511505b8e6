import { shorten } from "../../core/util/text.ts";
import type { Container } from "../workloads/container.ts";
import { tryPodman } from "./cli.ts";

/** Runs the command in the container. Returns why the check failed, or undefined if it passed. */
export async function checkHealth(
  { id }: Container,
  command: readonly string[],
  deadlineMs: number,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { exitCode, stdout, stderr } = await tryPodman(["exec", id, ...command], { deadlineMs, signal });
  if (exitCode === 0) return undefined;
  const output = shorten(`${stdout} ${stderr}`.replace(/\s+/g, " ").trim(), 200);
  return `the check exited with code ${exitCode}${output && `: ${output}`}`;
}
