import { setTimeout as delay } from "node:timers/promises";
import type { FollowedRollout } from "../../core/rollout/view.ts";
import type { WaitSpec } from "../../core/wait/wait-spec.ts";
import { type Client, UnavailableError } from "../client/client.ts";
import { note, warn } from "../output/print.ts";
import { rolloutLine } from "../output/rollout-output.ts";

const stallMs = 4000;

/** Polls until no rollout is running, or until none has made progress for the timeout plus its soak time. */
export async function followRollouts(
  client: Client,
  watched: WaitSpec["rollouts"],
  timeout: number,
): Promise<FollowedRollout[]> {
  const blank = { reason: "", wave: 0, waves: 0, soakMs: 0, admitted: 0, devices: {}, failed: [], stalled: false };
  let followed = watched.map(
    ({ name, id }): FollowedRollout => ({ ...blank, deployment: name, change: id, state: "running" }),
  );
  const printed = new Map<string, string>();
  const best = new Map<string, number>();
  let progressedAt = performance.now();

  while (followed.some(({ state }) => state === "running")) {
    try {
      const { items } = await client.call("query/rollouts", { names: watched.map(({ name }) => name) });
      followed = followed.map((old) => {
        const view = items.find(({ deployment, change }) => deployment === old.deployment && change === old.change);
        return old.state === "running" ? (view ?? { ...old, state: "superseded" }) : old;
      });
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
      warn(error.message);
    }
    for (const rollout of followed) {
      const { deployment, admitted, devices } = rollout;
      const line = rolloutLine(rollout);
      if (printed.get(deployment) !== line) note(line);
      printed.set(deployment, line);
      // Only a new maximum resets the timeout, so that a flapping device cannot prolong the wait.
      const progress = admitted + (devices.soaking ?? 0) + 2 * (devices.healthy ?? 0);
      if (progress > (best.get(deployment) ?? 0)) progressedAt = performance.now();
      best.set(deployment, Math.max(progress, best.get(deployment) ?? 0));
    }
    const running = followed.filter(({ state }) => state === "running");
    const quiet = performance.now() - progressedAt;
    const allowedMs = running.every(({ stalled }) => stalled)
      ? Math.min(stallMs, timeout)
      : timeout + Math.max(...running.map(({ soakMs }) => soakMs));
    if (running.length === 0 || quiet > allowedMs) break;
    await delay(Math.min(300 + quiet / 10, 5000));
  }
  return followed;
}
