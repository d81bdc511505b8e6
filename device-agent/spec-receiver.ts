/**
 * Decides which specs to accept, and stores each one before it is applied or acknowledged. Otherwise a restarted agent
 * would go back to an older spec, and undo what the newer one began.
 *
 * Specs can arrive late, repeated or out of order, so the highest revision wins. A spec is stored with all its fields,
 * including those that this agent does not know, so that a later agent can apply them.
 */

import type { RawSpec } from "../core/protocol/spec.ts";
import { sameValue } from "../core/util/digest.ts";
import type { Host } from "./host/host.ts";
import type { Log } from "./host/log.ts";
import { writeRetryMs } from "./state/stored.ts";

export type SpecReceiverDeps = {
  /** Rejects if the spec is not safely on disk. */
  storeSpec(spec: RawSpec): Promise<void>;
  /** Never rejects. */
  apply(spec: RawSpec): Promise<void>;
  /** Called for each spec that needs an acknowledgment, which includes repeated and outdated ones. */
  onHandled(): void;
  onStoreFailed(): void;
  host: Pick<Host, "monotonicMs">;
  log: Log;
};

export class SpecReceiver {
  /** The spec that the agent's status refers to. */
  accepted: RawSpec | undefined;
  /** The monotonic time at which that revision was first applied. */
  acceptedAt = 0;
  #queue: Promise<void> = Promise.resolve();
  /** The newest spec that could not be stored yet. */
  #unstored: { spec: RawSpec; retry: NodeJS.Timeout } | undefined;

  constructor(private readonly deps: SpecReceiverDeps) {}

  receive(spec: RawSpec): void {
    this.#queue = this.#queue.then(() => this.#handle(spec));
  }

  /** Applies a spec that is already on disk. */
  async applyStored(spec: RawSpec): Promise<void> {
    const applied = this.deps.apply(spec);
    // The first spec is acknowledged only once every container has a row. One that has none would look removed.
    if (!this.accepted) await applied;
    if (spec.revision > (this.accepted?.revision ?? 0)) this.acceptedAt = this.deps.host.monotonicMs();
    if (spec.revision >= (this.accepted?.revision ?? 0)) this.accepted = spec;
  }

  close(): void {
    clearTimeout(this.#unstored?.retry);
  }

  /** Returns what should replace the stored spec, or undefined if this one adds nothing. */
  #findUpdate(spec: RawSpec): RawSpec | undefined {
    const { accepted } = this;
    if (spec.revision > (accepted?.revision ?? 0)) return spec;
    if (spec.revision !== accepted?.revision || spec.digest !== accepted.digest) return undefined;
    // The agent of release 0.1.0 dropped the fields that it did not know, so a repeat may have more than is stored.
    // Stored secrets are kept, because a repeat omits the values that have been deleted since.
    const repeat = accepted.secrets ? { ...spec, secrets: { ...accepted.secrets, ...spec.secrets } } : spec;
    return sameValue(repeat, accepted) ? undefined : repeat;
  }

  async #handle(received: RawSpec): Promise<void> {
    // After a restore of the table, this may be the current spec. Each acknowledgment would then have it sent again.
    if (received.revision < (this.#unstored?.spec.revision ?? 0)) return;
    const spec = this.#findUpdate(received);
    if (spec) {
      const isRetry = received === this.#unstored?.spec;
      if (!isRetry) this.deps.log(`received target revision ${spec.revision}`);
      clearTimeout(this.#unstored?.retry);
      try {
        await this.deps.storeSpec(spec);
      } catch {
        // The state directory reports the failure as a condition of the device.
        this.#unstored = { spec, retry: setTimeout(() => this.receive(spec), writeRetryMs).unref() };
        return this.deps.onStoreFailed();
      }
      this.#unstored = undefined;
      await this.applyStored(spec);
    }
    this.deps.onHandled();
  }
}
