import { messageOf } from "../core/errors.ts";
import type { Properties } from "../core/model/properties.ts";
import { PartJoiner } from "../core/protocol/encode.ts";
import { CloudMessage, decode, type TargetMessage } from "../core/protocol/messages.ts";
import type { Listener } from "./link/connection.ts";
import { Conversation, type Holdings } from "./link/conversation.ts";
import { Supervisor, type SupervisorParts } from "./supervisor.ts";

export type AgentParts = SupervisorParts & { facts: Properties; storeTarget(target: TargetMessage): Promise<void> };

/** Joins the link to the containers: targets go down, and reports come up. */
export class Agent implements Listener {
  readonly #supervisor: Supervisor;
  readonly #joiner = new PartJoiner();
  #held = { revision: 0, digest: "" };
  #accepting: Promise<void> = Promise.resolve();
  #conversation: Conversation | undefined;

  constructor(private readonly parts: AgentParts) {
    this.#supervisor = new Supervisor(parts, () => this.#conversation?.changed());
  }

  /** Runs a target that is stored already. */
  async resume(target: TargetMessage): Promise<void> {
    const applied = this.#supervisor.apply(target);
    // Acknowledged once there is a row for everything, or a container to be removed would seem gone.
    if (this.#held.revision === 0) await applied;
    this.#held = { revision: target.revision, digest: target.digest };
  }

  holdings(): Holdings {
    return { ...this.#held, workloads: this.#supervisor.rows() };
  }

  opened(send: (payload: string) => void): void {
    this.#conversation = new Conversation(send, () => this.holdings(), this.parts.facts);
  }

  received(payload: string): void {
    const message = decode(CloudMessage, payload);
    if (message?.type === "answer") this.#conversation?.answered(message);
    if (message?.type === "target") this.#accepting = this.#accepting.then(() => this.#accept(message));
    const whole = message?.type === "part" && this.#joiner.add(message);
    if (whole) this.received(whole);
  }

  closed(): void {
    this.#conversation?.end();
    this.#conversation = undefined;
  }

  async close(): Promise<void> {
    await this.#supervisor.close();
    await this.parts.journal.flushed();
  }

  async #accept(target: TargetMessage): Promise<void> {
    const { log, storeTarget } = this.parts;
    if (target.revision > this.#held.revision) {
      log(`target revision ${target.revision}`);
      // Stored first: an agent that came back with the older target would undo what this one began.
      await storeTarget(target).catch((error) => log(`could not store the target: ${messageOf(error)}`));
      await this.resume(target);
    }
    this.#conversation?.acknowledge();
  }
}
