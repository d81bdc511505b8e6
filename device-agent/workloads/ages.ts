/**
 * Measures durations on the monotonic clock. Podman and the journal record wall-clock times, but a gateway's wall clock
 * can jump by years when NTP first syncs. Each timestamp is therefore compared with the wall clock only once, when the
 * agent first sees it, and ages on the monotonic clock from then on.
 */

import type { Host } from "../host/host.ts";
import { isTracked, type WorkloadCheckpoint } from "./checkpoint/checkpoint.ts";
import type { Container } from "./container.ts";

export type Ages = {
  /** The time since this agent process first saw the container. */
  containerMs: number;
  /** The time since the container last started. */
  runMs: number;
  /** The time since the container last exited. */
  exitMs: number;
  /** The time since the checkpoint entered its phase. */
  phaseMs: number;
};

export class AgeTracker {
  readonly #anchors = new Map<keyof Ages, { subject: unknown; origin: number }>();

  constructor(private readonly host: Pick<Host, "now" | "monotonicMs">) {}

  /** Anchors the timestamps that are new, so it must be called as soon as any of them changes. */
  measure(container: Container | undefined, checkpoint: WorkloadCheckpoint | undefined): Ages {
    return {
      containerMs: this.#age("containerMs", container?.id, 0),
      runMs: this.#ageOfTimestamp("runMs", container?.startedAt ?? 0),
      exitMs: this.#ageOfTimestamp("exitMs", container?.finishedAt ?? 0),
      phaseMs: this.#ageOfTimestamp("phaseMs", isTracked(checkpoint) ? checkpoint.since : 0),
    };
  }

  #ageOfTimestamp(kind: keyof Ages, timestamp: number): number {
    // A timestamp in the future means that the clock was set back. Treating it as old keeps that from extending a wait.
    return this.#age(kind, timestamp, Math.abs(this.host.now() - timestamp));
  }

  #age(kind: keyof Ages, subject: unknown, initialAgeMs: number): number {
    const now = this.host.monotonicMs();
    const known = this.#anchors.get(kind);
    if (known && known.subject === subject) return now - known.origin;
    this.#anchors.set(kind, { subject, origin: now - initialAgeMs });
    return initialAgeMs;
  }
}
