import { setTimeout as delay } from "node:timers/promises";
import { backoff } from "../core/backoff.ts";
import { messageOf } from "../core/errors.ts";
import type { TargetMessage, WorkloadReport } from "../core/protocol/messages.ts";
import { compareText } from "../core/records.ts";
import { Observer } from "./observer.ts";
import { desiredOf } from "./planner/desired.ts";
import { type Surroundings, WorkloadQueue } from "./workload-queue.ts";

export type SupervisorParts = Pick<Surroundings, "engine" | "journal" | "boot" | "log" | "now"> & { device: string };

const surveyEveryMs = 120_000;

/** Gives each workload a queue, and wakes it when the target, podman or a neighbour has news for it. */
export class Supervisor {
  readonly #queues = new Map<string, WorkloadQueue>();
  readonly #closing = new AbortController();
  readonly #world: Surroundings;
  #surveys: NodeJS.Timeout | undefined;

  constructor(
    private readonly parts: SupervisorParts,
    onChange: () => void,
  ) {
    this.#world = {
      ...parts,
      observer: new Observer(parts.engine),
      neighboursOf: (workload) => [...this.#queues.values()].filter(({ name }) => name !== workload),
      changed: (source) => {
        this.#wakeWaiting(source);
        onChange();
      },
      finished: ({ name }) => this.#queues.delete(name),
    };
  }

  /** Until the first call, no container is touched: having no target is not having an empty one. */
  async apply({ workloads }: TargetMessage): Promise<void> {
    const desired = new Map(workloads.map((wire) => [wire.name, desiredOf(this.parts.device, wire)]));
    for (const name of [...desired.keys(), ...this.parts.journal.names()]) this.#queue(name);
    for (const queue of this.#queues.values()) queue.want(desired.get(queue.name));
    if (this.#surveys) return;
    this.#surveys = setInterval(() => this.#survey(), surveyEveryMs);
    void this.#watch();
    await this.#survey();
  }

  rows(): WorkloadReport[] {
    const rows = [...this.#queues.values()].flatMap(({ name, status }) => (status ? [{ name, ...status }] : []));
    return rows.sort((a, b) => compareText(a.name, b.name));
  }

  /** Containers stay as they are. */
  async close(): Promise<void> {
    this.#closing.abort();
    clearInterval(this.#surveys);
    await Promise.all([...this.#queues.values()].map((queue) => queue.close()));
  }

  #queue(name: string): WorkloadQueue {
    let queue = this.#queues.get(name);
    if (!queue) {
      queue = new WorkloadQueue(name, this.#world);
      this.#queues.set(name, queue);
      if (!this.#closing.signal.aborted) queue.wake("look");
    }
    return queue;
  }

  #wakeWaiting(source: WorkloadQueue): void {
    for (const queue of this.#queues.values()) {
      if (queue !== source && queue.status?.state === "waiting") queue.wake("plan");
    }
  }

  /** The safety net for events that were missed. */
  async #survey(): Promise<void> {
    try {
      for (const name of await this.#world.observer.survey()) {
        const queue = this.#queue(name);
        queue.status ??= { hash: "", state: "pending" };
      }
      for (const queue of this.#queues.values()) queue.wake("look");
    } catch (error) {
      this.parts.log(`could not list containers: ${messageOf(error)}`);
    }
  }

  async #watch(): Promise<void> {
    const { signal } = this.#closing;
    for (let shortWatches = 0; !signal.aborted; ) {
      const began = this.parts.now();
      try {
        for await (const event of this.parts.engine.watch(signal)) {
          this.#world.observer.note(event);
          const queue = this.#queue(event.workload);
          if (event.exitCode !== undefined) queue.noteExit(event.exitCode);
          queue.wake("look");
        }
      } catch (error) {
        this.parts.log(`could not follow podman's events: ${messageOf(error)}`);
      }
      shortWatches = this.parts.now() - began < 60_000 ? shortWatches + 1 : 0;
      if (shortWatches > 0) await delay(backoff(shortWatches, 250, 10_000), undefined, { signal }).catch(() => {});
      if (!signal.aborted) await this.#survey();
    }
  }
}
