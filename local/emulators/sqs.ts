import pLimit, { type LimitFunction } from "p-limit";
import { retry } from "../../core/util/retry.ts";
import type { Log } from "../../functions/services.ts";

const maxDeliveries = 5;

/** Emulates an SQS FIFO queue and its Lambda: ordered within a group, concurrent across groups, retried on failure. */
export class OrderedQueue<Message> {
  readonly #waiting = new Map<string, Message[]>();
  readonly #limit: LimitFunction;

  constructor(
    concurrency: number,
    private readonly log: Log,
    private readonly handle: (message: Message) => Promise<void>,
  ) {
    this.#limit = pLimit(concurrency);
  }

  /** Skips a message that is already waiting in the group. */
  send(group: string, message: Message): void {
    const waiting = this.#waiting.get(group);
    if (!waiting) void this.#serve(group, [message]);
    else if (!waiting.includes(message)) waiting.push(message);
  }

  async #serve(group: string, waiting: Message[]): Promise<void> {
    this.#waiting.set(group, waiting);
    for (let message = waiting.shift(); message !== undefined; message = waiting.shift()) {
      await this.#deliver(group, message);
    }
    this.#waiting.delete(group);
  }

  async #deliver(group: string, message: Message): Promise<void> {
    const onFailure = (error: Error, delivery: number): void =>
      this.log.error("a queued task failed", { group, delivery, error });
    const policy = { attempts: maxDeliveries, minDelayMs: 100, maxDelayMs: 2000, onFailure };
    // Like SQS, it drops a message after the last delivery. Each failure has been logged by then.
    await retry(() => this.#limit(this.handle, message), policy).catch(() => {});
  }
}
