import pLimit from "p-limit";
import { type Alert, alertDelayMs } from "../../core/documents/alert/alert.ts";
import { listAlertTimes, type Notice } from "../../core/events/episodes.ts";
import { rolloutEvents } from "../../core/events/event.ts";
import type { Services } from "../services.ts";
import { expireSessions } from "../sessions/sessions.ts";
import { readRetainedChanges } from "../store/changes.ts";
import { Fleet } from "../store/fleet.ts";
import { keys, shards } from "../store/keys.ts";
import { deliverEvents, discardOutbox, maxGroupingMs } from "./deliver.ts";
import { expireEvents, storeNotices } from "./event-lists.ts";
import { type Position, type Watched, watchShard } from "./watch-shard.ts";

const changesPerRun = 500;
/** Until it has moved this far, the cursor is not worth a write, as repeating a step costs little. */
const cursorIntervalMs = 30_000;
/** This leaves a webhook its time to answer within the function's limit. */
const watchForMs = 12_000;

/** Turns the changes after `after` into events, and returns the last one that it has read. */
async function followChanges(services: Services, { head, catalog }: Fleet, after: number): Promise<number> {
  const last = Math.min(head.change.number, after + changesPerRun);
  const changes = last > after ? await readRetainedChanges(services.store, head, after, last) : [];
  const notices = changes.flatMap(rolloutEvents).flatMap((event): Notice[] => {
    const alerts = Object.values(catalog.alerts).filter(({ events }) => events.includes(event.type));
    return [{ event }, ...alerts.map(({ name }) => ({ event, alert: name }))];
  });
  for (const { name, type } of changes.flatMap(({ alerts = [] }) => alerts))
    if (type === "delete") await discardOutbox(services, name);
  await storeNotices(services, notices);
  return last;
}

function recordMetrics({ metrics }: Services, { catalog }: Fleet, watched: readonly Watched[]): void {
  const devices = watched.flatMap(({ state }) => state.devices);
  const count = (isOffline: boolean): number =>
    devices.filter(([, episodes]) =>
      episodes.some(({ type, clearedAt }) => clearedAt === undefined && (type === "device.offline") === isOffline),
    ).length;
  metrics.record("DevicesOnline", watched.reduce((sum, { state }) => sum + state.inService, 0) - count(true));
  metrics.record("DevicesOffline", count(true));
  metrics.record("DevicesFailing", count(false));
  metrics.record("RolloutsPaused", Object.values(catalog.rollouts).filter(({ state }) => state === "paused").length);
}

/** The devices of one outage are found to be offline over a minute or two, and their alerts fall due as far apart. */
function listExpected(watched: readonly Watched[] | undefined, alerts: readonly Alert[], now: number): Set<string> {
  // Without all of the shards, anything may be about to fall due.
  if (!watched || watched.some(({ hasMore }) => hasMore)) return new Set(alerts.map(({ name }) => name));
  const episodes = watched.flatMap(({ state }) => state.devices.flatMap(([, ofDevice]) => ofDevice));
  const soon = episodes
    .flatMap((episode) => listAlertTimes(episode, alerts))
    .filter(([alert, at]) => at - now < Math.min(alertDelayMs(alert), maxGroupingMs));
  return new Set(soon.map(([{ name }]) => name));
}

/** A shard has no result if it failed, or if there was no time for it. */
type Rounds = { results: (Watched | undefined)[]; isOutOfTime: boolean };

/** The shards share the time in rounds. The one that is furthest behind goes first, and gets a step in any case. */
async function watchShards(
  services: Services,
  fleet: Fleet,
  starts: readonly Position[],
  hasTime: () => boolean,
): Promise<Rounds> {
  const results: Rounds["results"] = starts.map(() => undefined);
  let isOutOfTime = false;
  const byLag = [...starts.entries()].sort(([, a], [, b]) => a.since - b.since);
  for (let due = byLag; due.length > 0; ) {
    const again = await pLimit(4).map(due, async (entry) => {
      const [shard, start] = entry;
      isOutOfTime ||= !hasTime();
      if (isOutOfTime && (results[shard] || entry !== byLag[0])) return [];
      try {
        const watched = await watchShard(services, fleet, shard, results[shard]?.position ?? start);
        results[shard] = watched;
        return watched.hasMore ? [entry] : [];
      } catch (error) {
        services.log.error("could not look for events in a shard", { shard, error });
        return [];
      }
    });
    due = again.flat();
  }
  return { results, isOutOfTime };
}

/** Finds what has happened since the last run, records it as events, and delivers those. One run is made at a time. */
export async function processEvents(services: Services, hasTime: () => boolean = () => true): Promise<void> {
  const { store, now } = services;
  const began = now();
  const fleet = await Fleet.read(store);
  const stored = (await store.table.get(keys.eventCursor))?.body;
  const cursor = stored ?? { change: fleet.head.change.number, since: shards.map(() => began) };
  const change = await followChanges(services, fleet, cursor.change);
  const starts = shards.map(
    (shard): Position => ({ since: cursor.since[shard] ?? began, after: stored?.after?.[shard] ?? undefined }),
  );
  const hasTimeToWatch = (): boolean => hasTime() && now() - began < watchForMs;
  const { results, isOutOfTime } = await watchShards(services, fleet, starts, hasTimeToWatch);
  const positions = starts.map((start, shard) => results[shard]?.position ?? start);
  const since = positions.map((position) => position.since);
  const after = positions.map((position) => position.after ?? null);
  const hasMoved = since.some((time, shard) => time - (cursor.since[shard] ?? 0) >= cursorIntervalMs);
  if (!stored || hasMoved || change !== cursor.change || after.some(Boolean))
    await store.table.put(keys.eventCursor, { change, since, after });

  const watched = results.filter((result) => result !== undefined);
  if (results.every((result) => result?.state.scanned === null)) recordMetrics(services, fleet, watched);
  await deliverEvents(
    services,
    fleet.catalog,
    listExpected(isOutOfTime ? undefined : watched, Object.values(fleet.catalog.alerts), now()),
    hasTime,
  );
  if (hasMoved) await Promise.all([expireEvents(services), expireSessions(services, hasTime)]);
}
