import { setTimeout as delay } from "node:timers/promises";
import type { TargetMessage } from "../../core/protocol/messages.ts";
import type { WorkloadReport } from "../../core/protocol/status.ts";
import { backoff } from "../../core/util/backoff.ts";
import { sameValue } from "../../core/util/digest.ts";
import { errorMessage } from "../../core/util/errors.ts";
import { compareText } from "../../core/util/records.ts";
import { DrainController } from "../drain/controller.ts";
import type { DrainStart } from "../state/journal.ts";
import type { Stored } from "../state/stored.ts";
import type { Container } from "./container.ts";
import { parseDesired } from "./desired.ts";
import { Observer } from "./observer.ts";
import { OperationSlots, type SlotKind } from "./operation-slots.ts";
import { WorkloadWorker } from "./worker.ts";
import type { WorkerDeps } from "./worker-deps.ts";

export type WorkloadsControllerDeps = Pick<WorkerDeps, "engine" | "journal" | "host" | "log"> & {
  device: string;
  drainStart: Stored<DrainStart>;
  /** How many podman operations of each kind may run at once. */
  concurrency: Record<SlotKind, number>;
};

const surveyEveryMs = 240_000;

/** Gives each workload a queue, and wakes it when the target, podman or another workload has news for it. */
export class WorkloadsController {
  /** Why there has been no listing yet. Until one succeeds, containers that the journal lacks go unseen. */
  listingProblem: string | undefined;
  readonly #queues = new Map<string, WorkloadWorker>();
  readonly #closing = new AbortController();
  readonly #drain: DrainController;
  readonly #world: WorkerDeps;
  #surveys: NodeJS.Timeout | undefined;
  #spreading = false;

  constructor(
    private readonly parts: WorkloadsControllerDeps,
    private readonly onChange: () => void,
    ask: WorkerDeps["ask"],
  ) {
    this.#drain = new DrainController(parts.drainStart, parts.host, () => {
      for (const queue of this.#queues.values()) queue.want(queue.desired, true);
    });
    this.#world = {
      ...parts,
      ask,
      observer: new Observer(parts.engine),
      slots: new OperationSlots(parts.concurrency),
      peers: () => [...this.#queues.values()],
      drain: () => this.#drain.current,
      changed: () => this.#changed(),
      finished: (name) => {
        this.#queues.delete(name);
        this.#changed();
      },
      shuttingDown: () => void this.close(true),
    };
  }

  /** Until the first call, no container is touched: having no target is not having an empty one. */
  async apply({ workloads, drain, logins }: TargetMessage): Promise<void> {
    if (this.#closing.signal.aborted) return;
    const desired = new Map(workloads.map((wire) => [wire.name, parseDesired(this.parts.device, wire, logins)]));
    const drainBefore = this.#drain.current;
    this.#drain.set(drain);
    for (const name of [...desired.keys(), ...Object.keys(this.parts.journal.value)]) this.#queue(name);
    // A container that is remembered is not gone until it has been looked for.
    const unsettled = !this.#surveys || !sameValue(drainBefore, this.#drain.current);
    for (const queue of this.#queues.values()) queue.want(desired.get(queue.name), unsettled);
    if (this.#surveys) return;
    this.#surveys = setInterval(() => this.#survey(), surveyEveryMs);
    void this.#watch();
    await this.#surveyFirst(1);
  }

  rows(): WorkloadReport[] {
    const rows = [...this.#queues.values()].flatMap(({ name, reported }) => (reported ? [{ name, ...reported }] : []));
    return rows.sort((a, b) => compareText(a.name, b.name));
  }

  dependenciesHeard(workload: string, hash: string, met: readonly string[]): void {
    const queue = this.#queues.get(workload);
    if (queue?.remote.answered(hash, met)) queue.wake("look");
  }

  containerOf(workload: string): Container | undefined {
    return this.#queues.get(workload)?.container;
  }

  /** Containers stay as they are. `shuttingDown` says that the device is about to stop them. */
  async close(shuttingDown: boolean): Promise<void> {
    this.#closing.abort();
    this.#drain.stop();
    clearInterval(this.#surveys);
    const closing = [...this.#queues.values()].map((queue) => queue.close());
    if (shuttingDown) for (const { record } of this.#queues.values()) record.noteShutdown();
    await Promise.all(closing);
  }

  #queue(name: string): WorkloadWorker {
    let queue = this.#queues.get(name);
    if (!queue) {
      queue = new WorkloadWorker(name, this.#world);
      this.#queues.set(name, queue);
    }
    return queue;
  }

  /** Once for all that changes in one turn of the event loop, which may be 200 workloads. */
  #changed(): void {
    if (this.#spreading) return;
    this.#spreading = true;
    setImmediate(() => {
      this.#spreading = false;
      if (this.#closing.signal.aborted) return;
      const queues = [...this.#queues.values()];
      for (const queue of queues) if (queue.status?.state === "waiting") queue.wake("plan");
      const usage = queues.map((queue) => queue.usage());
      this.parts.engine.collect(usage, usage.length === 0 && this.#drain.current?.retire === true);
      this.onChange();
    });
  }

  /** Resolves after one try, and goes on until one succeeds. */
  async #surveyFirst(tries: number): Promise<void> {
    this.listingProblem = await this.#survey();
    this.onChange();
    if (this.listingProblem === undefined) return;
    const pause = delay(backoff(tries, 500, 60_000), undefined, { signal: this.#closing.signal });
    pause.then(() => this.#surveyFirst(tries + 1)).catch(() => {});
  }

  /** The safety net for events that were missed. Says why it failed, if it did. */
  async #survey(): Promise<string | undefined> {
    try {
      const names = await this.#world.observer.survey();
      if (this.#closing.signal.aborted) return undefined;
      for (const name of names) if (!this.#queues.has(name)) this.#queue(name).markPending();
      for (const queue of this.#queues.values()) queue.wake("look");
      return undefined;
    } catch (error) {
      const problem = `could not list containers: ${errorMessage(error)}`;
      this.parts.log(problem);
      return problem;
    }
  }

  async #watch(): Promise<void> {
    const { signal } = this.#closing;
    for (let shortWatches = 0; !signal.aborted; ) {
      const began = this.parts.host.uptimeMs();
      try {
        for await (const event of this.parts.engine.watch(signal)) {
          if (signal.aborted) break;
          this.#world.observer.note(event);
          this.#queue(event.workload).hear(event);
        }
      } catch (error) {
        this.parts.log(`could not follow podman's events: ${errorMessage(error)}`);
      }
      shortWatches = this.parts.host.uptimeMs() - began < 60_000 ? shortWatches + 1 : 0;
      if (shortWatches > 0) await delay(backoff(shortWatches, 250, 10_000), undefined, { signal }).catch(() => {});
      if (!signal.aborted) await this.#survey();
    }
  }
}
