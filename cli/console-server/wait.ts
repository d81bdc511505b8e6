import type { WaitProgress } from "../../console/protocol.ts";
import type { Replies, RequestOf, Route } from "../../core/api/schemas.ts";
import { urgency, type WaitTracker } from "../../core/wait/tracker.ts";
import { Client } from "../client/client.ts";
import type { Transport } from "../client/transport.ts";
import { awaitOutcome } from "../wait/wait-and-report.ts";

/** The defaults of `drover apply`. */
const patience = { timeout: 5 * 60_000, settle: 1000 };
const leaseMs = 10_000;
const mostRows = 100;

class Unwatched extends Error {}

type Tap = { before(): void; rollouts(reply: Replies["query/rollouts"]): void };

/** Lets the CLI's own wait be watched, and ended, from outside. */
class TappedClient extends Client {
  constructor(
    transport: Transport,
    private readonly tap: Tap,
  ) {
    super(transport);
  }

  override async call<R extends Route>(route: R, body: RequestOf<R>, signal?: AbortSignal): Promise<Replies[R]> {
    this.tap.before();
    const reply = await super.call(route, body, signal);
    if (route === "query/rollouts") this.tap.rollouts(reply as Replies["query/rollouts"]);
    return reply;
  }
}

function progressOf(tracker: WaitTracker): Pick<WaitProgress, "counts" | "rows"> {
  const rows = tracker.listed();
  rows.sort((a, b) => urgency.indexOf(a.verdict) - urgency.indexOf(b.verdict));
  return { counts: tracker.counts(), rows: rows.slice(0, mostRows) };
}

/** The wait for one change. It runs only while a page keeps looking, and starts again when one comes back. */
export class Wait {
  #landing: WaitProgress = { counts: {}, rows: [], rollouts: [] };
  #lookedAt = 0;
  #running = false;
  #failure: unknown;

  constructor(
    private readonly transport: Transport,
    private readonly committed: Replies["changes"],
    private readonly ended: () => void,
  ) {}

  look(): WaitProgress {
    this.#lookedAt = performance.now();
    const failure = this.#failure;
    this.#failure = undefined;
    if (failure) throw failure;
    if (!this.#running && !this.#landing.outcome) void this.#run();
    return this.#landing;
  }

  async #run(): Promise<void> {
    const update = (fields: Partial<WaitProgress>): void => {
      this.#landing = { ...this.#landing, ...fields };
    };
    const client = new TappedClient(this.transport, {
      before: () => {
        if (performance.now() - this.#lookedAt > leaseMs) throw new Unwatched();
      },
      rollouts: ({ items }) => update({ rollouts: items }),
    });
    const show = (tracker: WaitTracker): void => update(progressOf(tracker));
    this.#running = true;
    try {
      const { outcome, rollouts } = await awaitOutcome(client, this.committed, patience, { show, end: show });
      update({ outcome, rollouts });
      this.ended();
    } catch (error) {
      if (!(error instanceof Unwatched)) this.#failure = error;
    } finally {
      this.#running = false;
    }
  }
}
