import { encodeReport } from "../../core/protocol/encode.ts";
import { protocolVersion } from "../../core/protocol/envelope.ts";
import type { AnswerMessage } from "../../core/protocol/messages.ts";
import type { ReportMessage } from "../../core/protocol/status.ts";
import { sameValue } from "../../core/util/digest.ts";
import type { MqttSession } from "./connection.ts";
import { reportDelay } from "./report-delay.ts";

export type ReportedState = Pick<ReportMessage, "revision" | "digest" | "workloads" | "unlisted"> & {
  problems: string[];
};

/**
 * When a fleet reconnects at once, answers are late and not lost, and asking again only makes them later. A device with
 * no target yet is less patient: it may just have been quicker than its own enrolment.
 */
const askAgainMs = { withTarget: [20_000, 80_000, 300_000], without: [2000, 4000, 8000, 20_000, 80_000, 300_000] };

/**
 * The reports of one connection. It asks for its target until the control plane says that the device is current, and
 * repeats each status until the control plane acknowledges it.
 */
export class StatusReporter {
  #epoch: number | undefined;
  #seq = 0;
  /** The first report that carried the latest status, until that or a repeat of it is acknowledged. */
  #unacknowledgedSince: number | undefined;
  #unanswered = 0;
  #inStep = false;
  #owed = false;
  #sent: Pick<ReportedState, "workloads" | "problems"> = { workloads: [], problems: [] };
  #next: { timer: NodeJS.Timeout; at: number } | undefined;

  constructor(
    private readonly link: Pick<MqttSession, "nonce" | "send">,
    private readonly reportedState: () => ReportedState,
    private readonly introduction: Pick<ReportMessage, "facts" | "machine">,
  ) {
    this.#report();
  }

  answered({ nonce, epoch, current, seq, twin }: AnswerMessage): "twin" | undefined {
    if (nonce !== this.link.nonce) return undefined;
    if (twin) return "twin";
    if (epoch !== this.#epoch) {
      // Nothing sent under another epoch was stored.
      [this.#epoch, this.#inStep, this.#unanswered, this.#unacknowledgedSince] = [epoch, false, 0, undefined];
      this.#report();
      return undefined;
    }
    this.#inStep ||= current;
    // The control plane of release 0.1.0 names no report. It answers a repeat, as that asks for the target.
    if (seq === undefined ? current : seq >= (this.#unacknowledgedSince ?? 0)) this.#unacknowledgedSince = undefined;
    if (!this.#awaitsAnswer()) {
      this.#unanswered = 0;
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

  #awaitsAnswer(): boolean {
    return !this.#inStep || this.#unacknowledgedSince !== undefined;
  }

  #delay(): number | undefined {
    const { workloads, problems } = this.reportedState();
    return reportDelay(this.#sent.workloads, workloads, this.#owed || !sameValue(problems, this.#sent.problems));
  }

  #reportWithin(ms: number): void {
    const at = performance.now() + ms;
    if (this.#next && this.#next.at <= at) return;
    this.end();
    const timer = setTimeout(() => {
      this.#next = undefined;
      // The news may have passed meanwhile.
      if (this.#delay() !== undefined || this.#awaitsAnswer()) this.#report();
    }, ms);
    this.#next = { timer, at };
  }

  #report(): void {
    this.end();
    const reportedState = this.reportedState();
    const seq = ++this.#seq;
    const isRepeat = this.#unacknowledgedSince !== undefined && !this.#owed && sameValue(reportedState, this.#sent);
    if (!isRepeat) this.#unacknowledgedSince = seq;
    const asking = this.#inStep && !isRepeat ? {} : { sync: true, ...this.introduction };
    const envelope = { v: protocolVersion, type: "report", nonce: this.link.nonce, epoch: this.#epoch, seq } as const;
    this.link.send(encodeReport({ ...envelope, ack: true, will: true, ...asking, ...reportedState }));
    this.#sent = reportedState;
    this.#owed = false;
    const pauses = reportedState.revision > 0 ? askAgainMs.withTarget : askAgainMs.without;
    const pause = pauses[Math.min(this.#unanswered, pauses.length - 1)] ?? 0;
    if (isRepeat || !this.#inStep) this.#unanswered++;
    this.#reportWithin(pause * (0.5 + Math.random() / 2));
  }
}
