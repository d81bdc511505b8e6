/** Where each kind of item is stored. `docs/storage.md` has the same as a table. */

import type { Change } from "../../core/catalog/change.ts";
import type { FleetEvent } from "../../core/events/event.ts";
import type { SessionEvent } from "../../core/explain/session-event.ts";
import type { TokenEvent } from "../../core/explain/token-event.ts";
import { digestText } from "../../core/util/digest.ts";
import type { Key } from "./attributes.ts";
import { eventItemKinds } from "./event-items.ts";
import type { ItemKind, Range, TypedKey, TypedRange } from "./item-kind.ts";
import { itemKinds } from "./items.ts";

export const shards: readonly number[] = Array.from({ length: 16 }, (_, shard) => shard);

export function shardFor(device: string): number {
  return Number.parseInt(digestText(device).charAt(0), 16) % shards.length;
}

/** The items that make up a device's record, in the order of their sort keys. */
export type DevicePart = "device" | "failure" | "status" | "target";

export const partition = (shard: number): string => `shard#${String(shard).padStart(2, "0")}`;
const padded = (number: number): string => String(number).padStart(12, "0");

const timeKey = (at: number): string => String(Math.max(Math.floor(at), 0)).padStart(15, "0");

const key = <T>(kind: ItemKind<T>, pk: string, sk: string): TypedKey<T> => ({ kind, pk, sk });

const deviceKey = <T>(kind: ItemKind<T>, device: string, sk: string): TypedKey<T> =>
  key(kind, partition(shardFor(device)), sk);

// "#" sorts before every character of a name, so a device's items are adjacent, and devices are in order of name.
const partKey = <T>(kind: ItemKind<T>, device: string, part: DevicePart): TypedKey<T> =>
  deviceKey(kind, device, `d#${device}#${part}`);

const withPrefix = (pk: string, prefix: string): Range => ({ pk, first: prefix || "#", last: `${prefix}~` });

const range = <T>(kind: ItemKind<T>, pk: string, prefix = ""): TypedRange<T> => ({ kind, ...withPrefix(pk, prefix) });

export const keys = {
  head: key(itemKinds.change, "head", "head"),
  uptime: key(itemKinds.uptime, "uptime", "uptime"),
  change: (number: number) => key(itemKinds.change, "changes", padded(number)),
  catalog: (digest: string) => key(itemKinds.catalog, `blob#${digest}`, "blob"),
  deployment: (digest: string) => key(itemKinds.deployment, `blob#${digest}`, "blob"),
  splitCatalog: (digest: string) => key(itemKinds.splitCatalog, `blob#${digest}`, "blob"),
  names: (digest: string) => key(itemKinds.names, `blob#${digest}`, "blob"),
  settings: key(itemKinds.settings, "settings", "settings"),
  housekeeping: key(itemKinds.housekeeping, "housekeeping", "housekeeping"),
  connectionAudit: key(itemKinds.connectionAudit, "housekeeping", "connections"),
  taskCursor: (task: string) => key(itemKinds.taskCursor, "housekeeping", `task#${task}`),
  garbage: (id: string) => key(itemKinds.row, "garbage", id),
  historyRow: (name: string, change: number) => key(itemKinds.row, `history#${name}`, padded(change)),
  goodRevisions: (deployment: string) => key(itemKinds.goodRevisions, "good-revisions", deployment),
  board: (id: string) => key(itemKinds.board, "boards", id),
  boardShard: (id: string, shard: number) => key(itemKinds.boardShard, `board#${id}`, partition(shard)),
  boardSeed: (id: string, shard: number) => key(itemKinds.boardSeed, `board#${id}`, `seed#${partition(shard)}`),
  properties: (name: string) => deviceKey(itemKinds.properties, name, `p#${name}`),
  members: (shard: number, where: string) => key(itemKinds.members, partition(shard), `selector#${digestText(where)}`),
  agentRelease: (digest: string) => key(itemKinds.agentRelease, "agent-releases", digest),
  token: (digest: string) => key(itemKinds.token, "tokens", digest),
  tokenEvent: ({ afterChange, at, token, action }: TokenEvent) =>
    key(itemKinds.tokenEvent, "token-events", `${padded(afterChange)}#${at}#${token}#${action}`),
  user: (name: string) => key(eventItemKinds.user, "users", `u#${Buffer.from(name).toString("hex")}`),
  /** Each session is stored twice: in the list of its device, and in the list of all. */
  session: (device: string | undefined, { at, session }: SessionEvent) =>
    key(eventItemKinds.session, `sessions#${device ?? ""}`, `${at}#${session}`),
  eventCursor: key(eventItemKinds.eventCursor, "event-cursor", "cursor"),
  episodes: (shard: number) => key(eventItemKinds.episodes, "episodes", partition(shard)),
  roster: (shard: number) => key(eventItemKinds.roster, "rosters", partition(shard)),
  /** A list of events is the log, or an outbox. Its batches are in the order in which they were written. */
  events: (list: string, at: number, digest: string) =>
    key(eventItemKinds.events, `events#${list}`, `${timeKey(at)}#${digest}`),
  outboxBackoff: (list: string) => key(eventItemKinds.backoff, "outboxes", list),
  secret: (name: string, version: string) => key(itemKinds.secret, `secret#${name}`, version),
  log: (device: string, id: string, seq: number) => key(itemKinds.log, "logs", `${device}#${id}#${padded(seq)}`),
  cursor: (shard: number) => key(itemKinds.cursor, partition(shard), "cursor"),
  device: (name: string) => partKey(itemKinds.device, name, "device"),
  failure: (name: string) => partKey(itemKinds.failure, name, "failure"),
  status: (name: string) => partKey(itemKinds.status, name, "status"),
  target: (name: string) => partKey(itemKinds.target, name, "target"),
  pendingDelivery: (name: string) => deviceKey(itemKinds.pendingDelivery, name, `open#${name}`),
  recomputeRequest: (name: string) => deviceKey(itemKinds.recomputeRequest, name, `mark#${name}`),
  connectionCheck: (name: string) => deviceKey(itemKinds.dueTask, name, `check#${name}`),
  reconcileRetry: (name: string) => deviceKey(itemKinds.dueTask, name, `retry#${name}`),
  revocation: (name: string, certificateId: string) =>
    deviceKey(itemKinds.revocation, name, `revoke#${name}#${certificateId}`),
  revoked: (name: string, certificateId: string) =>
    deviceKey(itemKinds.revocation, name, `revoked#${name}#${certificateId}`),
};

/** These items are in the key table. */
export const keyTableKeys = {
  ring: key(itemKinds.keyRing, "keys", "ring"),
  device: (name: string) => key(itemKinds.deviceKeys, `keys#${name}`, "device"),
};

export const ranges = {
  changes: (first: number, last: number): TypedRange<Change> => ({
    kind: itemKinds.change,
    pk: "changes",
    first: padded(first),
    last: padded(last),
  }),
  tokens: (prefix: string) => range(itemKinds.token, "tokens", prefix),
  tokenEvents: (firstChange: number, lastChange: number): TypedRange<TokenEvent> => ({
    kind: itemKinds.tokenEvent,
    pk: "token-events",
    first: padded(firstChange),
    last: `${padded(lastChange)}~`,
  }),
  users: range(eventItemKinds.user, "users"),
  sessions: (device: string | undefined) => range(eventItemKinds.session, `sessions#${device ?? ""}`),
  events: (list: string, from = 0, to?: number): TypedRange<FleetEvent[]> => ({
    kind: eventItemKinds.events,
    pk: `events#${list}`,
    first: timeKey(from),
    last: to === undefined ? "~" : timeKey(to),
  }),
  secret: (name: string) => range(itemKinds.secret, `secret#${name}`),
  logs: range(itemKinds.log, "logs"),
  logStream: (device: string, id: string) => range(itemKinds.log, "logs", `${device}#${id}#`),
  device: (name: string): Range => withPrefix(partition(shardFor(name)), `d#${name}#`),
  /** The devices from `first` to `last`, which are in one shard. */
  devices: (first: string, last: string): Range => ({ ...ranges.device(first), last: ranges.device(last).last }),
  devicesAfter: (shard: number, name: string): Range => ({ pk: partition(shard), first: `d#${name}#~`, last: "d#~" }),
  properties: (shard: number) => range(itemKinds.properties, partition(shard), "p#"),
  history: (name: string) => ({ ...range(itemKinds.row, `history#${name}`), newestFirst: true }),
  goodRevisions: range(itemKinds.goodRevisions, "good-revisions"),
  garbage: range(itemKinds.row, "garbage"),
  boards: range(itemKinds.board, "boards"),
  boardShards: (id: string) => range(itemKinds.boardShard, `board#${id}`),
  pendingDeliveries: (shard: number) => range(itemKinds.pendingDelivery, partition(shard), "open#"),
  recomputeRequests: (shard: number) => range(itemKinds.recomputeRequest, partition(shard), "mark#"),
  connectionChecks: (shard: number) => range(itemKinds.dueTask, partition(shard), "check#"),
  reconcileRetries: (shard: number) => range(itemKinds.dueTask, partition(shard), "retry#"),
  revocations: (shard: number) => range(itemKinds.revocation, partition(shard), "revoke#"),
  deviceRevocations: (name: string) => range(itemKinds.revocation, partition(shardFor(name)), `revoke#${name}#`),
  revoked: (shard: number) => range(itemKinds.revocation, partition(shard), "revoked#"),
};

/** Returns the device that an item in a shard's partition belongs to. */
export function deviceNameFromKey({ sk }: Key): string {
  return sk.split("#")[1] ?? "";
}
