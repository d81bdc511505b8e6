import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { logLimits } from "../../core/protocol/logs.ts";
import { printable } from "../../core/util/text.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { Client } from "../client/client.ts";
import { note } from "../output/print.ts";
import type { CommonOptions } from "../program/options.ts";

type Options = CommonOptions & { tail?: number; follow?: boolean };

const firstAnswerMs = 30_000;

/**
 * A pipe gets the raw bytes, and a terminal gets escaped text. The writer resolves to false once the reader has exited.
 */
function outputWriter(): (data: Buffer) => Promise<boolean> {
  const decoder = new TextDecoder();
  const asText = (data: Buffer): string =>
    decoder
      .decode(data, { stream: true })
      .replace(/\r?\n|[^\t\n\r]+|\r/g, (part) => (part.endsWith("\n") ? "\n" : printable(part)));
  return (data) =>
    new Promise((resolve) =>
      process.stdout.write(process.stdout.isTTY ? asText(data) : data, (error) => resolve(!error)),
    );
}

export async function run(options: Options, device: string, workload: string): Promise<number> {
  const client = await Client.open(options);
  const request = { id: randomUUID(), device, workload, tail: options.tail, follow: options.follow, after: 0 };
  const write = outputWriter();
  const began = performance.now();
  let interrupted = false;
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => (interrupted = true));
  const fail = (message: string, exitCode: number): number => {
    note(`error: ${message}`);
    return exitCode;
  };

  try {
    while (!interrupted) {
      const { chunks, offline } = await client.call("query/logs", request);
      if (offline) return fail(`${device} is offline`, exitCodes.unfinished);
      for (const { seq, data, end } of chunks) {
        if (!(await write(Buffer.from(data, "base64")))) return exitCodes.done;
        request.after = seq;
        if (end) return end.error === undefined ? exitCodes.done : fail(printable(end.error), exitCodes.failed);
      }
      const isUnanswered = request.after === 0 && performance.now() - began > firstAnswerMs;
      if (isUnanswered) return fail(`${device} does not answer`, exitCodes.unfinished);
      await delay(logLimits.gapMs);
    }
    return 130;
  } finally {
    // If this request is lost, the agent ends the stream when its lease expires.
    await client.call("query/logs", { ...request, close: true }, AbortSignal.timeout(2000)).catch(() => {});
  }
}
