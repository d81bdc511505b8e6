import { randomUUID } from "node:crypto";
import { backoff } from "../../core/backoff.ts";
import type { Properties } from "../../core/model/properties.ts";
import { encodeReport } from "../../core/protocol/encode.ts";
import {
  type AnswerMessage,
  protocolVersion,
  type ReportMessage,
  type WorkloadReport,
} from "../../core/protocol/messages.ts";
import { reportDelay } from "./report-delay.ts";

export type Holdings = Pick<ReportMessage, "revision" | "digest" | "workloads">;

/** The reports of one connection. It asks for an answer until the control plane says that the device is current. */
export class Conversation {
  readonly #nonce = randomUUID();
  #epoch: number | undefined;
  #seq = 0;
  #unanswered = 0;
  #inStep = false;
  #owed = false;
  #sent: readonly WorkloadReport[] = [];
  #next: { timer: NodeJS.Timeout; at: number } | undefined;

  constructor(
    private readonly send: (payload: string) => void,
    private readonly holdings: () => Holdings,
    private readonly facts: Properties,
  ) {
    this.#report();
  }

  answered({ nonce, epoch, current }: AnswerMessage): void {
    if (nonce !== this.#nonce) return;
    if (epoch !== this.#epoch) {
      // Nothing sent under another epoch was stored.
      [this.#epoch, this.#inStep, this.#unanswered] = [epoch, false, 0];
      this.#report();
    } else if (current && !this.#inStep) {
      this.#inStep = true;
      this.end();
      this.changed();
    }
  }

  /** Also for a target that was known already: it came again because the acknowledgement was lost. */
  acknowledge(): void {
    this.#owed = true;
    this.changed();
  }

  changed(): void {
    const delay = reportDelay(this.#sent, this.holdings().workloads, this.#owed);
    if (delay !== undefined) this.#reportWithin(delay);
  }

  end(): void {
    clearTimeout(this.#next?.timer);
    this.#next = undefined;
  }

  #reportWithin(ms: number): void {
    const at = performance.now() + ms;
    if (this.#next && this.#next.at <= at) return;
    this.end();
    const timer = setTimeout(() => {
      this.#next = undefined;
      // The news may have passed meanwhile.
      const news = reportDelay(this.#sent, this.holdings().workloads, this.#owed) !== undefined;
      if (news || !this.#inStep) this.#report();
    }, ms);
    this.#next = { timer, at };
  }

  #report(): void {
    this.end();
    const holdings = this.holdings();
    const asking = this.#inStep ? {} : { sync: true, facts: this.facts };
    const envelope = { v: protocolVersion, type: "report", nonce: this.#nonce, epoch: this.#epoch } as const;
    this.send(encodeReport({ ...envelope, seq: ++this.#seq, ...asking, ...holdings }));
    this.#sent = holdings.workloads;
    this.#owed = false;
    if (!this.#inStep) this.#reportWithin(backoff(++this.#unanswered, 2000, 300_000) * (0.5 + Math.random() / 2));
  }
}
