/**
 * Measures the time in which the control plane could have heard from a device. Only that time counts toward `lostAfter`
 * and `deadline`, so that an outage or a backlog cannot fail a good release.
 *
 * While a rollout is waiting for devices, each evaluation publishes a heartbeat that takes the same path as a report:
 * through the broker, the IoT rule, the queue and `ingest`. The time between two heartbeats counts as uptime if the second
 * was both sent and ingested on schedule.
 */

import * as z from "zod";

/** `intervalMs` is the time from the previous evaluation to this one, if all is well. */
export const Heartbeat = z.object({ at: z.number(), intervalMs: z.number() });
export type Heartbeat = z.infer<typeof Heartbeat>;

/** `upTo` is when the latest heartbeat was sent. `outages` are pairs of times, in order. */
export const Uptime = z.object({ upTo: z.number(), outages: z.array(z.tuple([z.number(), z.number()])) });
export type Uptime = z.infer<typeof Uptime>;

export const noUptime: Uptime = { upTo: 0, outages: [] };

const maxOutages = 50;

/** How far the clocks of two functions may differ. */
const maxSkewMs = 2000;

/**
 * Discards a record that reaches into the future, as it does after the clock was set back. Everything that happens from
 * then on would otherwise seem to be older than the record's end, and so be overdue at once.
 */
export function uptimeAsOf(uptime: Uptime, now: number): Uptime {
  return uptime.upTo > now + maxSkewMs ? noUptime : uptime;
}

/** How late a heartbeat, or the reconciliation of a change, may be without counting as an outage. */
export function toleranceMs(intervalMs: number): number {
  return intervalMs / 2 + maxSkewMs;
}

export function withHeartbeat(uptime: Uptime, { at, intervalMs }: Heartbeat, now: number): Uptime {
  const { upTo, outages } = uptimeAsOf(uptime, now);
  if (at <= upTo) return uptime;
  const tolerance = toleranceMs(intervalMs);
  if (at - upTo <= intervalMs + tolerance && now - at <= tolerance) return { upTo: at, outages };
  const last = outages.at(-1);
  const continuesLast = last !== undefined && last[1] >= upTo;
  const next: Uptime["outages"] = continuesLast
    ? [...outages.slice(0, -1), [last[0], Math.max(last[1], now)]]
    : [...outages, [upTo, now]];
  // Everything before the oldest outage that is kept counts as part of it.
  return { upTo: at, outages: next.slice(-maxOutages).map(([from, to], i) => [i === 0 ? 0 : from, to]) };
}

export function uptimeSince({ upTo, outages }: Uptime, since: number): number {
  const overlap = ([from, to]: [number, number]): number => Math.max(Math.min(to, upTo) - Math.max(from, since), 0);
  return outages.reduce((ms, outage) => ms - overlap(outage), Math.max(upTo - since, 0));
}
