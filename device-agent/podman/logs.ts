import { PassThrough, type Readable } from "node:stream";
import { execa } from "execa";
import type { LogRequest } from "../../core/protocol/logs.ts";
import type { Container } from "../workloads/container.ts";
import { PodmanError } from "./cli.ts";

/** Merges the container's stdout and stderr. Backpressure pauses podman while nothing reads the stream. */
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
