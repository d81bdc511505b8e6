import { once } from "node:events";
import type { Readable } from "node:stream";
import { type LogChunk, type LogRequest, logLimits } from "../../core/protocol/logs.ts";
import { errorMessage } from "../../core/util/errors.ts";

/** Throws if there is nothing to read. */
export type OpenLogs = (request: LogRequest, signal: AbortSignal) => Readable;

const mostStreams = 4;
const resendAfterMs = 3000;

type Stream = {
  id: string;
  source: Readable | undefined;
  end: LogChunk["end"];
  /** Sent and not acknowledged, each with when it last went. */
  flying: { chunk: LogChunk; at: number }[];
  made: number;
  finished: boolean;
  leaseEnds: number;
  cancel: AbortController;
};

/** Sends containers' output, one chunk at each tick, for as long as its readers keep asking. */
export class LogStreams {
  readonly #streams = new Map<string, Stream>();
  #ticks: NodeJS.Timeout | undefined;

  constructor(
    private readonly open: OpenLogs,
    private readonly send: (chunk: LogChunk) => void,
  ) {}

  requested(request: LogRequest): void {
    const { id, after, close } = request;
    const stream = this.#streams.get(id) ?? (close ? undefined : this.#begin(request));
    if (!stream) return;
    stream.leaseEnds = close ? 0 : performance.now() + logLimits.leaseMs;
    stream.flying = stream.flying.filter(({ chunk }) => chunk.seq > after);
    this.#ticks ??= setInterval(() => this.#tick(), logLimits.gapMs);
  }

  close(): void {
    for (const stream of this.#streams.values()) stream.leaseEnds = 0;
    this.#tick();
  }

  #begin(request: LogRequest): Stream {
    const { id, after } = request;
    const cancel = new AbortController();
    const stream: Stream = {
      id,
      source: undefined,
      end: undefined,
      flying: [],
      made: after,
      finished: false,
      leaseEnds: 0,
      cancel,
    };
    const fail = (error: unknown): void => {
      stream.end = { error: errorMessage(error) };
    };
    try {
      if (after > 0) throw new Error("the agent restarted, or gave the reader up");
      if (this.#streams.size >= mostStreams) throw new Error(`the device has ${mostStreams} readers already`);
      stream.source = this.open(request, cancel.signal);
      once(stream.source, "end").then(() => (stream.end ??= {}), fail);
    } catch (error) {
      fail(error);
    }
    this.#streams.set(id, stream);
    return stream;
  }

  #tick(): void {
    const now = performance.now();
    for (const stream of this.#streams.values()) {
      if (stream.leaseEnds > now) continue;
      stream.cancel.abort();
      this.#streams.delete(stream.id);
    }
    if (this.#streams.size === 0) {
      clearInterval(this.#ticks);
      this.#ticks = undefined;
    }
    for (const stream of this.#streams.values()) {
      const next = stream.flying.find(({ at }) => now - at > resendAfterMs) ?? this.#read(stream);
      if (!next) continue;
      next.at = now;
      this.send(next.chunk);
      // To the back, so that readers take turns.
      this.#streams.delete(stream.id);
      this.#streams.set(stream.id, stream);
      return;
    }
  }

  /** The first chunk goes even if it is empty, to say that the agent has heard. */
  #read(stream: Stream): Stream["flying"][number] | undefined {
    const { id, source, flying } = stream;
    if (stream.finished || flying.length >= logLimits.window) return undefined;
    const data: Buffer | null = source?.read(logLimits.chunkBytes) ?? source?.read() ?? null;
    const end = data ? undefined : stream.end;
    if (!data && !end && stream.made > 0) return undefined;
    stream.finished = end !== undefined;
    const next = { chunk: { id, seq: ++stream.made, data: data?.toString("base64") ?? "", end }, at: 0 };
    flying.push(next);
    return next;
  }
}
