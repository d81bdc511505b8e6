import { setTimeout as delay } from "node:timers/promises";
import type { Page, Replies, RequestOf, Route } from "../core/api.ts";
import { backoff } from "../core/backoff.ts";
import { messageOf, Overtaken, Refusal, Unreachable } from "../core/errors.ts";
import { fieldsOf } from "../core/records.ts";
import { readContext } from "./context.ts";
import { httpsTransport, type Transport } from "./transport.ts";

type PagedRoute = {
  [R in Route]: "page" extends keyof RequestOf<R> ? (Replies[R] extends Page<unknown> ? R : never) : never;
}[Route];

/** The control plane may well answer if asked again later. */
export class Unavailable extends Unreachable {}

const firstContactMs = 1500;
const patienceMs = 30_000;

export class Client {
  #hasAnswered = false;

  constructor(private readonly transport: Transport) {}

  static async open(options: { context?: string }): Promise<Client> {
    return new Client(httpsTransport(await readContext(options.context)));
  }

  /** Rides out throttling, 5xx answers and a restart, until `signal` ends its patience. */
  async call<R extends Route>(route: R, body: RequestOf<R>, signal?: AbortSignal): Promise<Replies[R]> {
    const began = performance.now();
    for (let attempt = 1; ; attempt++) {
      const { status, payload } = await this.transport.post(route, JSON.stringify(body), signal).catch((error) => {
        if (error instanceof Unreachable) throw error;
        return { status: 0, payload: messageOf(error) };
      });
      this.#hasAnswered ||= status !== 0;
      if (status === 200) return JSON.parse(payload) as Replies[R];
      // `error` is from the control plane, and `message` from API Gateway before it.
      const { error, message = payload.slice(0, 200) } = fieldsOf(payload);
      const cause = typeof error === "string" ? error : await this.transport.explain(String(message));
      if (status === 409) throw new Overtaken(cause);
      if (status === 400 || status === 413) throw new Refusal(cause);
      if (status >= 300 && status < 500 && status !== 429) throw new Unreachable(`${this.transport.url}: ${cause}`);
      if (signal?.aborted || performance.now() - began > (this.#hasAnswered ? patienceMs : firstContactMs)) {
        throw new Unavailable(`the control plane at ${this.transport.url} does not answer: ${cause}`);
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
}
