import { setTimeout as delay } from "node:timers/promises";
import type { WaitProgress } from "../../console/protocol.ts";
import type { WaitTarget } from "../../core/api/schemas.ts";
import type { ChangeRequest } from "../../core/change/change-request.ts";
import { parseDuration } from "../../core/validation/units.ts";
import type { WaitTracker } from "../../core/wait/tracker.ts";
import type { Replies, RequestBody, Route } from "../../functions/api/routes.ts";
import { Client } from "../client/client.ts";
import type { Transport } from "../client/transport.ts";
import { failureLines } from "../output/rollout-output.ts";
import { byUrgency } from "../output/wait-display.ts";
import { waitDefaults } from "../program/options.ts";
import { describeOperation, describeWave, listRemainder } from "../wait/follow-operation.ts";
import { awaitOutcome, describeResult } from "../wait/wait-and-report.ts";

const waitOptions = { timeout: parseDuration(waitDefaults.timeout), settle: parseDuration(waitDefaults.settle) };
const leaseMs = 10_000;
const maxRows = 100;

class AbandonedError extends Error {}

type Tap = { before(): void; rollouts(reply: Replies["query/rollouts"]): void };

/** Lets the console observe and cancel the CLI's own wait loop, by intercepting its requests. */
class TappedClient extends Client {
  constructor(
    transport: Transport,
    private readonly tap: Tap,
  ) {
    super(transport);
  }

  override async call<R extends Route>(route: R, body: RequestBody<R>, signal?: AbortSignal): Promise<Replies[R]> {
    this.tap.before();
    const reply = await super.call(route, body, signal);
    if (route === "query/rollouts") this.tap.rollouts(reply as Replies["query/rollouts"]);
    return reply;
  }
}

function summarizeProgress(tracker: WaitTracker): Pick<WaitProgress, "counts" | "rows"> {
  return { counts: tracker.counts(), rows: tracker.listed().sort(byUrgency).slice(0, maxRows) };
}

/** Follows a committed change to its end, and passes on each bit of progress. */
export type Follow = (client: Client, update: (fields: Partial<WaitProgress>) => void) => Promise<void>;

export function followChange(proposal: ChangeRequest, committed: WaitTarget): Follow {
  return async (client, update) => {
    const { stored, rollouts } = committed.watch;
    const [steered] = rollouts;
    // A wait would call a rollout failed that was paused or aborted on purpose.
    if (proposal.type === "rollout" && proposal.action !== "resume") {
      const { items } = await client.call("query/rollouts", { names: [proposal.deployment] });
      const outcome = proposal.action === "pause" ? "paused" : "aborted";
      return update({
        outcome,
        rollouts: items.filter(({ state }) => state === outcome),
        summary: stored ? undefined : `it was ${outcome} already`,
      });
    }
    const target =
      proposal.type === "rollout" && steered ? await client.call("query/change", { change: steered.id }) : committed;
    const show = (tracker: WaitTracker): void => update(summarizeProgress(tracker));
    const result = await awaitOutcome(client, target, waitOptions, { show, end: show });
    // The page shows the counts as badges, if there are any.
    const described = describeResult(result, !Object.values(result.tracker.counts()).some(Boolean));
    update({ outcome: result.outcome, rollouts: result.rollouts, ...described });
  };
}

export function followReboot(change: number): Follow {
  return async (client, update) => {
    for (; ; await delay(1000)) {
      const view = await client.call("query/operation", { change });
      update(view.state === "running" ? { summary: describeWave(view) } : describeOperation(view));
      if (view.state !== "running") return update({ warnings: [...failureLines(view), ...listRemainder(view)] });
    }
  };
}

/** Waits for one change. It polls only while a page asks for its progress, and resumes when a page asks again. */
export class Wait {
  #progress: WaitProgress = { counts: {}, rows: [], rollouts: [] };
  #polledAt = 0;
  #running = false;
  #failure: unknown;

  constructor(
    private readonly transport: Transport,
    private readonly follow: Follow,
    private readonly ended: () => void,
  ) {}

  poll(): WaitProgress {
    this.#polledAt = performance.now();
    const failure = this.#failure;
    this.#failure = undefined;
    if (failure) throw failure;
    if (!this.#running && !this.#progress.outcome) void this.#run();
    return this.#progress;
  }

  async #run(): Promise<void> {
    const update = (fields: Partial<WaitProgress>): void => {
      this.#progress = { ...this.#progress, ...fields };
    };
    const client = new TappedClient(this.transport, {
      before: () => {
        if (performance.now() - this.#polledAt > leaseMs) throw new AbandonedError();
      },
      rollouts: ({ items }) => update({ rollouts: items }),
    });
    this.#running = true;
    try {
      await this.follow(client, update);
      this.ended();
    } catch (error) {
      if (!(error instanceof AbandonedError)) this.#failure = error;
    } finally {
      this.#running = false;
    }
  }
}
