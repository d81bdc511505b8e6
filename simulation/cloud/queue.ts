import type { SQSBatchResponse, SQSEvent, SQSRecord } from "aws-lambda";
import type { Simulation } from "../simulation.ts";

type Message = { messageId: string; body: string; group: string; hidden: boolean; receives: number };

/** These match the settings in `infra/`. */
const [batchSize, visibilityMs, maxReceives] = [10, 60_000, 10];

/** SQS and its event source mapping. Messages of one group are served one batch at a time. */
export class Queue {
  #messages: Message[] = [];
  #sent = 0;
  #running = 0;
  #polling = false;
  #suspendedUntil = 0;

  constructor(
    private readonly sim: Simulation,
    private readonly concurrency: number,
    private readonly consume: (event: SQSEvent) => Promise<SQSBatchResponse>,
  ) {}

  send(body: string, group?: string): void {
    const messageId = String(++this.#sent);
    this.#messages.push({ messageId, body, group: group ?? messageId, hidden: false, receives: 0 });
    this.#pollSoon();
  }

  /** Lets a backlog build up. */
  suspend(ms: number): void {
    const { scheduler } = this.sim;
    this.#suspendedUntil = scheduler.now + ms;
    scheduler.after(ms, () => this.#pollSoon(), scheduler.world);
  }

  #pollSoon(): void {
    if (this.#polling) return;
    this.#polling = true;
    const { scheduler, random } = this.sim;
    scheduler.after(random.between(1, 40), () => this.#poll(), scheduler.world);
  }

  #poll(): void {
    this.#polling = false;
    while (this.#running < this.concurrency && this.sim.scheduler.now >= this.#suspendedUntil) {
      const busy = new Set(this.#messages.filter(({ hidden }) => hidden).map(({ group }) => group));
      const batch = this.#messages.filter(({ group }) => !busy.has(group)).slice(0, batchSize);
      if (batch.length === 0) return;
      // Lambda may run one event twice, which also puts two workers on one group.
      if (this.sim.strikes("repeated")) void this.#invoke(batch);
      void this.#serve(batch);
    }
  }

  /** Returns the messages that failed. */
  async #invoke(batch: readonly Message[]): Promise<readonly Message[]> {
    const Records = batch.map(({ messageId, body }) => ({ messageId, body }) as SQSRecord);
    const reply = await this.consume({ Records }).catch(() => undefined);
    const failed = reply?.batchItemFailures.map(({ itemIdentifier }) => itemIdentifier);
    return batch.filter(({ messageId }) => failed?.includes(messageId) ?? true);
  }

  async #serve(batch: readonly Message[]): Promise<void> {
    const { scheduler } = this.sim;
    const visibleAt = scheduler.now + visibilityMs;
    for (const message of batch) [message.hidden, message.receives] = [true, message.receives + 1];
    this.#running++;
    const retried = (await this.#invoke(batch)).filter(({ receives }) => receives < maxReceives);
    this.#running--;
    this.#messages = this.#messages.filter((message) => !batch.includes(message) || retried.includes(message));
    this.#pollSoon();
    if (retried.length === 0) return;
    await scheduler.sleep(visibleAt - scheduler.now);
    for (const message of retried) message.hidden = false;
    this.#pollSoon();
  }
}
