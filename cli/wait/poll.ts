import { setTimeout as delay } from "node:timers/promises";
import type { Replies, RequestOf } from "../../core/api/schemas.ts";
import { WaitTracker } from "../../core/wait/tracker.ts";
import { type Client, UnavailableError } from "../client/client.ts";
import { warn } from "../output/print.ts";
import type { WaitDisplay } from "../output/wait-display.ts";

export type WaitOptions = {
  timeout: number;
  settle: number;
  requireAll?: boolean;
  forceAfter?: number;
  timeoutGiven?: boolean;
};

/** Quickest when the end is near, and slower the longer nothing has settled. */
const pollMs = (pending: number, quietMs: number): number =>
  Math.min(10 * Math.min(Math.max(pending, 1), 10) + quietMs / 20, 1000);
const longestTimerMs = 2 ** 31 - 1;

/** Polls until the wait is over or has timed out. `complete` is false if not every device concerned is known yet. */
export async function waitFor(
  client: Client,
  { watch, scope }: Replies["changes"],
  { timeout, timeoutGiven, forceAfter = 0, settle, requireAll = false }: WaitOptions,
  display: WaitDisplay,
): Promise<{ tracker: WaitTracker; complete: boolean }> {
  const tracker = new WaitTracker(requireAll, watch.subject !== undefined || watch.leaving.length > 0);
  let complete: boolean = false;
  let lastSettled = performance.now();
  // The default timeout does not end the wait for a drain before its force does.
  const earliest = lastSettled + (timeoutGiven ? 0 : forceAfter);
  const left = (): number => Math.max(lastSettled, earliest) + timeout - performance.now();
  do {
    const known = complete ? tracker.unsettled() : tracker.devices().map(({ device }) => device);
    const devices: string[] | undefined = complete ? known : scope === "all" ? undefined : scope;
    const patience = AbortSignal.timeout(Math.ceil(Math.min(Math.max(left(), 2000), longestTimerMs)));
    try {
      const request: RequestOf<"query/progress"> = { watch, devices, settleMs: settle };
      const progress: Replies["query/progress"] = await client.all("query/progress", request, patience);
      if (tracker.update(known, progress.items)) lastSettled = performance.now();
      complete ||= progress.reconciled;
      display.show(tracker);
      if (complete && tracker.isOver()) break;
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
      warn(error.message);
    }
    const pause = pollMs(tracker.counts().pending, performance.now() - lastSettled);
    await delay(Math.max(Math.min(pause, left()), 0));
  } while (left() > 0);
  display.end(tracker);
  return { tracker, complete };
}
