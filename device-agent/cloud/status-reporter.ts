import { encodeReport } from "../../core/protocol/encode.ts";
import { protocolVersion } from "../../core/protocol/envelope.ts";
import type { AnswerMessage, ProbeMessage } from "../../core/protocol/messages.ts";
import type { DeviceStatus, ReportMessage } from "../../core/protocol/status.ts";
import { sameValue } from "../../core/util/digest.ts";
import { capTimerDelay } from "../host/timers.ts";
import type { MqttSession } from "./connection.ts";
import { reportDelay } from "./report-delay.ts";

export type ReportedState = DeviceStatus & { problems: string[] };

export type ReportHooks = {
  /**
   * Adds `readyMs`, `specMs` and `diskFree` just before a report is sent. The agent reports whenever its state changes, so a state
   * that held these ever-changing values would be reported all the time.
   */
  withMeasurements?(state: ReportedState): ReportedState;
  onAcknowledged?(state: ReportedState): void;
};

/**
 * When a whole fleet reconnects at once, answers are late rather than lost, and resending only delays them further. A
 * device without a spec resends sooner, because it may have connected before its enrollment was processed.
 */
const resendDelaysMs = {
  withSpec: [20_000, 80_000, 300_000],
  withoutSpec: [2000, 4000, 8000, 20_000, 80_000, 300_000],
};

/**
 * Sends the status reports of one connection. It requests the spec until the control plane confirms that the device is
 * up to date, and repeats each status until the control plane acknowledges it.
 */
export class StatusReporter {
  #epoch: number | undefined;
  #seq = 0;
  /** The sequence number of the first report with the latest status. Those after it are repeats. */
  #statusSeq = 0;
  #isUnacknowledged = false;
  #unanswered = 0;
  /** The control plane has confirmed on this connection that the device has the latest spec. */
  #synced = false;
  /** A spec or a probe has arrived that no report has answered yet. */
  #ackPending = false;
  #sent: ReportedState = { revision: 0, digest: "", workloads: [], problems: [] };
  #probe: { timer: NodeJS.Timeout; at: number } | undefined;
  #next: { timer: NodeJS.Timeout; at: number } | undefined;

  constructor(
    private readonly session: Pick<MqttSession, "nonce" | "send">,
    private readonly reportedState: () => ReportedState,
    private readonly deviceInfo: Pick<ReportMessage, "facts" | "machine">,
    private readonly hooks: ReportHooks = {},
  ) {
    this.#report();
  }

  answered({ nonce, epoch, current, seq, twin }: AnswerMessage): "clone" | undefined {
    if (nonce !== this.session.nonce) return undefined;
    if (twin) return "clone";
    if (epoch !== this.#epoch) {
      // The control plane stored none of the reports that were sent under another epoch.
      [this.#epoch, this.#synced, this.#unanswered, this.#isUnacknowledged] = [epoch, false, 0, false];
      this.#report();
      return undefined;
    }
    this.#synced ||= current;
    // The control plane of release 0.1.0 sends no `seq`. It does answer a repeated report, because that sets `sync`.
    if (seq === undefined ? current : !this.#isUnacknowledged || seq >= this.#statusSeq) {
      this.#isUnacknowledged = false;
      this.hooks.onAcknowledged?.(this.#sent);
    }
    if (!this.#awaitsAnswer()) {
      this.#unanswered = 0;
      this.#cancelReport();
      this.changed();
    }
    return undefined;
  }

  /** Call this for a repeated spec too, because a repeat means that the last acknowledgment was lost. */
  acknowledge(): void {
    this.#ackPending = true;
    this.changed();
  }

  /** Reports at once, and requests the spec until the control plane confirms that the device is up to date. */
  resync(): void {
    [this.#synced, this.#unanswered] = [false, 0];
    this.#report();
  }

  changed(): void {
    const delay = this.#delay();
    if (delay !== undefined) this.#reportWithin(delay);
  }

  /** Reports in `dueInMs`, after `refresh`, unless another report goes out first. */
  probed({ epoch, seq }: Pick<ProbeMessage, "epoch" | "seq">, dueInMs: number, refresh: () => Promise<void>): void {
    const at = performance.now() + dueInMs;
    // A repeat may have been lost, and none follows once an earlier one has been acknowledged.
    const namesLatest = seq === this.#seq || (seq >= this.#statusSeq && !this.#awaitsAnswer());
    if (epoch !== this.#epoch || !namesLatest || (this.#probe && this.#probe.at <= at)) return;
    clearTimeout(this.#probe?.timer);
    const report = async (): Promise<void> => {
      await refresh();
      if (this.#probe?.timer === timer) this.acknowledge();
    };
    // A timer can fire a millisecond early, and the report would then fall just short.
    const timer = setTimeout(report, capTimerDelay(Math.ceil(dueInMs) + 2));
    this.#probe = { timer, at };
  }

  /** Cancels every report that is scheduled. */
  end(): void {
    this.#cancelReport();
    clearTimeout(this.#probe?.timer);
    this.#probe = undefined;
  }

  #cancelReport(): void {
    clearTimeout(this.#next?.timer);
    this.#next = undefined;
  }

  #awaitsAnswer(): boolean {
    return !this.#synced || this.#isUnacknowledged;
  }

  #delay(): number | undefined {
    const { workloads, problems, unlisted, updates = [], operations, wiped, reported } = this.reportedState();
    // An update that leaves the list has been confirmed, which the control plane knows.
    const hasNewUpdate = updates.some((update) => !this.#sent.updates?.some((sent) => sameValue(sent, update)));
    const sent = this.#sent;
    const hasDeviceChanged =
      hasNewUpdate ||
      !sameValue(
        [unlisted, problems, operations, wiped, reported],
        [sent.unlisted, sent.problems, sent.operations, sent.wiped, sent.reported],
      );
    return reportDelay(this.#sent.workloads, workloads, this.#ackPending || hasDeviceChanged);
  }

  #reportWithin(ms: number): void {
    const at = performance.now() + ms;
    if (this.#next && this.#next.at <= at) return;
    this.#cancelReport();
    const timer = setTimeout(() => {
      this.#next = undefined;
      // The change may have been reverted in the meantime.
      if (this.#delay() !== undefined || this.#awaitsAnswer()) this.#report();
    }, ms);
    this.#next = { timer, at };
  }

  #report(): void {
    this.end();
    const reportedState = this.reportedState();
    const seq = ++this.#seq;
    const isRepeat = this.#isUnacknowledged && !this.#ackPending && sameValue(reportedState, this.#sent);
    if (!isRepeat) [this.#statusSeq, this.#isUnacknowledged] = [seq, true];
    const syncRequest = this.#synced && !isRepeat ? {} : { sync: true, ...this.deviceInfo };
    const envelope = {
      v: protocolVersion,
      type: "report",
      nonce: this.session.nonce,
      epoch: this.#epoch,
      seq,
    } as const;
    const state = this.hooks.withMeasurements?.(reportedState) ?? reportedState;
    this.session.send(encodeReport({ ...envelope, ack: true, will: true, ...syncRequest, ...state }));
    this.#sent = reportedState;
    this.#ackPending = false;
    const pauses = reportedState.revision > 0 ? resendDelaysMs.withSpec : resendDelaysMs.withoutSpec;
    const pause = pauses[Math.min(this.#unanswered, pauses.length - 1)] ?? 0;
    if (isRepeat || !this.#synced) this.#unanswered++;
    this.#reportWithin(pause * (0.5 + Math.random() / 2));
  }
}
