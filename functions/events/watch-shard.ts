/** Keeps one shard's episodes up to date. It reads only the devices that have been written, and those that are due. */

import { LRUCache } from "lru-cache";
import { allProperties } from "../../core/catalog/device.ts";
import type { Alert } from "../../core/documents/alert/alert.ts";
import { type Episode, isDue, isForgotten, type Notice, observeDevice } from "../../core/events/episodes.ts";
import { isInService, listFindings } from "../../core/events/findings.ts";
import type { DeviceRecord } from "../../core/status/device-record.ts";
import { sameValue } from "../../core/util/digest.ts";
import { memoize, sortedUnique } from "../../core/util/records.ts";
import type { Services } from "../services.ts";
import { type DeviceActivity, readShardActivity } from "../store/activity.ts";
import { type Activity, stampTime } from "../store/attributes.ts";
import { allDevices } from "../store/devices.ts";
import type { ShardEpisodes } from "../store/event-items.ts";
import { type Fleet, isolated } from "../store/fleet.ts";
import { keys } from "../store/keys.ts";
import type { Store } from "../store/store.ts";
import { WriteConflictError } from "../store/table.ts";
import { storeNotices } from "./event-lists.ts";

const overlapMs = 10_000;
const devicesPerStep = 250;
/** Many entries have been handled already, so a step lists more of them than it has room for. */
const maxActivityPerStep = 4 * devicesPerStep;
/** Some problems end with time alone, and no write. Each device that has one is read again in one minute of this many. */
const recheckMinutes = 30;

/** The activity that this process has dealt with, so that the overlap does not read a device again. */
const handled = memoize((_: Store) => new LRUCache<string, true>({ max: 20_000 }));

/** When this process last read each device. In a backlog, one read covers all of a device's writes until then. */
const lastRead = memoize((_: Store) => new LRUCache<string, number>({ maxSize: 200_000, sizeCalculation: () => 1 }));

function isHandled(store: Store, { name, stamp }: DeviceActivity): boolean {
  return handled(store).has(name + stamp) || stampTime(stamp) + overlapMs < (lastRead(store).get(name) ?? 0);
}

/** Where a step begins: a little before `since` or, in a backlog, right after the entry `after`. */
export type Position = { since: number; after?: Activity };

/** `hasMore` is set if the next step has work left. */
export type Watched = { state: ShardEpisodes; position: Position; hasMore: boolean };

type Work = { records: DeviceRecord[]; stamps: string[]; scanned: string | null } & Omit<Watched, "state">;

function listDue({ devices }: ShardEpisodes, alerts: readonly Alert[], now: number): string[] {
  const turn = Math.floor(now / 60_000) % recheckMinutes;
  const isTurnOf = ({ type, clearedAt }: Episode, index: number): boolean =>
    type === "device.problem" && clearedAt === undefined && index % recheckMinutes === turn;
  return devices
    .filter(([, episodes], index) => episodes.some((one) => isDue(one, alerts, now) || isTurnOf(one, index)))
    .map(([name]) => name);
}

/** Returns the next entries that are to be handled, and the position after them. */
function takeEntries(
  store: Store,
  activity: readonly DeviceActivity[],
  from: Position,
  at: number,
): Omit<Watched, "state"> & { entries: DeviceActivity[] } {
  const unhandled = activity.filter((entry) => !isHandled(store, entry));
  const [entries, firstLeft] = [unhandled.slice(0, devicesPerStep), unhandled[devicesPerStep]];
  if (!firstLeft && activity.length < maxActivityPerStep) return { entries, position: { since: at }, hasMore: false };
  // Only an entry that is older than the overlap can no longer have others appear before it.
  const passed = firstLeft ? activity.slice(0, activity.indexOf(firstLeft)) : activity;
  const last = passed.findLast(({ stamp }) => stampTime(stamp) < at - overlapMs);
  if (!last) return { entries, position: from, hasMore: firstLeft !== undefined };
  const { pk, sk, stamp } = last;
  return { entries, position: { since: stampTime(stamp), after: { pk, sk, stamp } }, hasMore: true };
}

async function readWork(
  { store, now }: Services,
  fleet: Fleet,
  shard: number,
  state: ShardEpisodes,
  from: Position,
): Promise<Work> {
  const at = now();
  const query = { since: from.since - overlapMs, after: from.after, limit: maxActivityPerStep, withChanges: true };
  const activity = await readShardActivity(store, shard, query);
  const { entries, position, hasMore } = takeEntries(store, activity ?? [], from, at);
  const due = listDue(state, Object.values(fleet.catalog.alerts), at).slice(0, devicesPerStep);
  // A table without its index is scanned over and over.
  const after = state.scanned ?? (activity ? undefined : "");
  const page = after === undefined ? undefined : await fleet.shardPage(shard, allDevices, after);
  const scanned = new Set(page?.records.map(({ device }) => device.name));
  const names = sortedUnique([...entries.map(({ name }) => name), ...due]).filter((name) => !scanned.has(name));
  return {
    records: [...(page?.records ?? []), ...(await fleet.devices(names))],
    stamps: entries.map(({ name, stamp }) => name + stamp),
    scanned: page?.next ?? null,
    position,
    hasMore: hasMore || due.length === devicesPerStep || page?.next !== undefined,
  };
}

/** Returns how many of the shard's devices are in service. */
async function updateRoster(
  { store: { table } }: Services,
  shard: number,
  records: readonly DeviceRecord[],
): Promise<number> {
  const roster = await table.update(keys.roster(shard), (known = []) => {
    const names = new Set(known);
    const changed = records.filter((record) => isInService(record) !== names.has(record.device.name));
    for (const { device } of changed) if (!names.delete(device.name)) names.add(device.name);
    return changed.length === 0 ? known : [...names].sort();
  });
  return roster.length;
}

export async function watchShard(services: Services, fleet: Fleet, shard: number, from: Position): Promise<Watched> {
  const { store } = services;
  const item = await store.table.get(keys.episodes(shard));
  const before = item?.body ?? { devices: [], inService: 0, scanned: "" };
  const readAt = services.now();
  const work = await readWork(services, fleet, shard, before, from);
  const [alerts, now] = [Object.values(fleet.catalog.alerts), services.now()];
  const devices = new Map(before.devices);
  const notices: Notice[] = [];
  for (const record of work.records) {
    const device = record.device.name;
    const find = (one: DeviceRecord): ReturnType<typeof listFindings> => listFindings(one, now);
    const observation = {
      device,
      isGone: record.device.phase === "deleted",
      properties: allProperties(record.device),
      findings: isolated(record, find, find),
      now,
    };
    const observed = observeDevice(devices.get(device) ?? [], observation, alerts);
    devices.set(device, observed.episodes);
    notices.push(...observed.notices);
  }
  const state: ShardEpisodes = {
    devices: [...devices]
      .map(([name, episodes]): [string, Episode[]] => [name, episodes.filter((one) => !isForgotten(one, now))])
      .filter(([, episodes]) => episodes.length > 0),
    inService: work.records.length > 0 ? await updateRoster(services, shard, work.records) : before.inService,
    scanned: work.scanned,
  };
  // The events are stored first, so a crash repeats them and never loses them.
  await storeNotices(
    services,
    notices.filter(({ alert }) => alert === undefined || alert in fleet.catalog.alerts),
  );
  if (!sameValue(state, before) && !(await store.table.putIfMatch(keys.episodes(shard), state, item?.etag)))
    throw new WriteConflictError(keys.episodes(shard));
  for (const stamp of work.stamps) handled(store).set(stamp, true);
  for (const { device } of work.records) lastRead(store).set(device.name, readAt);
  return { state, position: work.position, hasMore: work.hasMore };
}
