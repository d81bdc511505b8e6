import { PassThrough, type Readable } from "node:stream";
import { execa } from "execa";
import type { LogRequest } from "../../core/protocol/logs.ts";
import { shorten } from "../../core/util/text.ts";
import type { Container } from "../workloads/container.ts";
import { PodmanError, tryPodman } from "./cli.ts";

/** Both of the container's streams as one. Podman waits while nobody reads. */
export function containerLogs({ members }: Container, { tail, follow }: LogRequest, signal: AbortSignal): Readable {
  const flags = [
    tail === undefined ? [] : `--tail=${tail}`,
    follow ? "--follow" : [],
    members.length > 1 ? "--names" : [],
  ];
  const options = { cancelSignal: signal, stdin: "ignore", all: true, buffer: false, reject: false } as const;
  const reader = execa("podman", ["logs", ...flags.flat(), ...members], options);
  const output = reader.all.pipe(new PassThrough(), { end: false });
  signal.addEventListener("abort", () => reader.all.unpipe().resume());
  void reader.then(({ failed, isCanceled }) => {
    if (failed && !isCanceled) output.destroy(new PodmanError("podman logs failed"));
    else output.end();
  });
  return output;
}

export async function checkHealth(
  { id }: Container,
  command: readonly string[],
  deadlineMs: number,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { exitCode, stdout, stderr } = await tryPodman(["exec", id, ...command], { deadlineMs, signal });
  if (exitCode === 0) return undefined;
  const said = shorten(`${stdout} ${stderr}`.replace(/\s+/g, " ").trim(), 200);
  return `the check exited with code ${exitCode}${said && `: ${said}`}`;
}
