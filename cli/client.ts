import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import * as z from "zod";
import type { Page, Replies, RequestOf, Route } from "../core/api.ts";
import { backoff } from "../core/backoff.ts";
import type { ContextFile } from "../core/context.ts";
import { messageOf, Overtaken, Refusal, Unreachable } from "../core/errors.ts";
import { decode } from "../core/protocol/messages.ts";
import type { Headers } from "./aws-credentials.ts";
import { readContext } from "./context.ts";

type PagedRoute = {
  [R in Route]: "page" extends keyof RequestOf<R> ? (Replies[R] extends Page<unknown> ? R : never) : never;
}[Route];

/** The control plane may well answer if asked again later. */
export class Unavailable extends Unreachable {}

/** `error` is from the control plane, and `message` from API Gateway before it. */
const Failure = z.object({ error: z.string().optional(), message: z.string().optional() });

const firstContactMs = 1500;
const patienceMs = 30_000;

export class Client {
  readonly #agent: Agent;
  #hasAnswered = false;
  #sign: ((url: URL, headers: Headers, body: string) => Promise<Headers>) | undefined;

  constructor(private readonly context: ContextFile) {
    this.#agent = new Agent({ keepAlive: true, ca: context.kind === "local" ? context.ca : undefined });
  }

  static async open(options: { context?: string }): Promise<Client> {
    return new Client(await readContext(options.context));
  }

  /** Rides out throttling, 5xx answers and a restart, until `signal` ends its patience. */
  async call<R extends Route>(route: R, body: RequestOf<R>, signal?: AbortSignal): Promise<Replies[R]> {
    const began = performance.now();
    for (let attempt = 1; ; attempt++) {
      const { status, payload } = await this.#post(route, JSON.stringify(body), signal).catch((error) => {
        if (error instanceof Unreachable) throw error;
        return { status: 0, payload: messageOf(error) };
      });
      this.#hasAnswered ||= status !== 0;
      if (status === 200) return JSON.parse(payload) as Replies[R];
      const reply = decode(Failure, payload);
      const cause = reply?.error ?? (await this.#explain(reply?.message ?? payload.slice(0, 200)));
      if (status === 409) throw new Overtaken(cause);
      if (status === 400 || status === 413) throw new Refusal(cause);
      if (status >= 300 && status < 500 && status !== 429) throw new Unreachable(`${this.context.url}: ${cause}`);
      if (signal?.aborted || performance.now() - began > (this.#hasAnswered ? patienceMs : firstContactMs)) {
        throw new Unavailable(`the control plane at ${this.context.url} does not answer: ${cause}`);
      }
      await delay(backoff(attempt, 100, 1000) * (0.5 + Math.random() / 2));
    }
  }

  /** The first page's fields, with the items of every page. */
  async all<R extends PagedRoute>(route: R, body: RequestOf<R>, signal?: AbortSignal): Promise<Replies[R]> {
    const first = await this.call(route, body, signal);
    const items: unknown[] = [...first.items];
    for (let page = first.next; page !== undefined; ) {
      const reply = await this.call(route, { ...body, page }, signal);
      for (const item of reply.items) items.push(item);
      page = reply.next;
    }
    return { ...first, items, next: undefined };
  }

  async #explain(complaint: string): Promise<string> {
    if (this.context.kind === "local") return complaint;
    return (await import("./aws-credentials.ts")).explainCredentials(complaint, this.context.profile);
  }

  async #headers(url: URL, body: string): Promise<Headers> {
    const { context } = this;
    const headers = { "content-type": "application/json" };
    if (context.kind === "local") return { ...headers, authorization: `Bearer ${context.token}` };
    this.#sign ??= (await import("./aws-credentials.ts")).signerFor(context);
    return this.#sign(url, headers, body);
  }

  async #post(route: Route, body: string, signal?: AbortSignal): Promise<{ status: number; payload: string }> {
    const url = new URL(`${this.context.url}/v1/${route}`);
    const headers = await this.#headers(url, body);
    const call = request(url, { method: "POST", agent: this.#agent, headers, signal, timeout: 35_000 });
    call.on("timeout", () => call.destroy(new Error("timed out"))).on("error", () => {});
    const [response] = (await once(call.end(body), "response")) as [IncomingMessage];
    return { status: response.statusCode ?? 0, payload: await text(response) };
  }
}
