import { randomUUID } from "node:crypto";
import { sameValue } from "../../core/digest.ts";
import { encodeReport } from "../../core/protocol/encode.ts";
import { type AnswerMessage, protocolVersion, type ReportMessage } from "../../core/protocol/messages.ts";
import { reportDelay } from "./report-delay.ts";

export type Holdings = Pick<ReportMessage, "revision" | "digest" | "workloads" | "unlisted"> & { problems: string[] };

/**
 * When a fleet reconnects at once, answers are late and not lost, and asking again only makes them later. A device with
 * no target yet is less patient: it may just have been quicker than its own enrolment.
 */
const askAgainMs = { withTarget: [20_000, 80_000, 300_000], without: [2000, 4000, 8000, 20_000, 80_000, 300_000] };

/** The reports of one connection. It asks for an answer until the control plane says that the device is current. */
export class Conversation {
  readonly #nonce = randomUUID();
  readonly #pauses: number[];
  #epoch: number | undefined;
  #seq = 0;
  #unanswered = 0;
  #inStep = false;
  #owed = false;
  #sent: Pick<Holdings, "workloads" | "problems"> = { workloads: [], problems: [] };
  #next: { timer: NodeJS.Timeout; at: number } | undefined;

  constructor(
    private readonly send: (payload: string) => void,
    private readonly holdings: () => Holdings,
    private readonly introduction: Pick<ReportMessage, "facts" | "machine">,
  ) {
    this.#pauses = holdings().revision > 0 ? askAgainMs.withTarget : askAgainMs.without;
    this.#report();
  }

  answered({ nonce, epoch, current, twin }: AnswerMessage): "twin" | undefined {
    if (nonce !== this.#nonce) return undefined;
    if (twin) return "twin";
    if (epoch !== this.#epoch) {
      // Nothing sent under another epoch was stored.
      [this.#epoch, this.#inStep, this.#unanswered] = [epoch, false, 0];
      this.#report();
    } else if (current && !this.#inStep) {
      this.#inStep = true;
      this.end();
      this.changed();
    }
    return undefined;
  }

  /** Also for a target that was known already: it came again because the acknowledgement was lost. */
  acknowledge(): void {
    this.#owed = true;
    this.changed();
  }

  changed(): void {
    const delay = this.#delay();
    if (delay !== undefined) this.#reportWithin(delay);
  }

  end(): void {
    clearTimeout(this.#next?.timer);
    this.#next = undefined;
  }

  #delay(): number | undefined {
    const { workloads, problems } = this.holdings();
    return reportDelay(this.#sent.workloads, workloads, this.#owed || !sameValue(problems, this.#sent.problems));
  }

  #reportWithin(ms: number): void {
    const at = performance.now() + ms;
    if (this.#next && this.#next.at <= at) return;
    this.end();
    const timer = setTimeout(() => {
      this.#next = undefined;
      // The news may have passed meanwhile.
      const news = this.#delay() !== undefined;
      if (news || !this.#inStep) this.#report();
    }, ms);
    this.#next = { timer, at };
  }

  #report(): void {
    this.end();
    const holdings = this.holdings();
    const asking = this.#inStep ? {} : { sync: true, ...this.introduction };
    const envelope = { v: protocolVersion, type: "report", nonce: this.#nonce, epoch: this.#epoch } as const;
    this.send(encodeReport({ ...envelope, seq: ++this.#seq, ...asking, ...holdings }));
    this.#sent = holdings;
    this.#owed = false;
    if (this.#inStep) return;
    const pause = this.#pauses[Math.min(this.#unanswered++, this.#pauses.length - 1)] ?? 0;
    this.#reportWithin(pause * (0.5 + Math.random() / 2));
  }
}
