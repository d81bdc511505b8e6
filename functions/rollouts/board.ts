/**
 * A board keeps the stage of every device in a rollout or an operation, so that a step reads only what has changed.
 *
 * It is filled from the seeds that `reconcile` leaves, or else by one scan of the devices that the rollout can reach. After
 * that, a device is read again when:
 *
 * - the index of recent activity or the change log names it;
 * - time alone could have changed its stage, as when it has been silent for `lostAfter`;
 * - its turn comes in a slow rotation, which makes up for an entry that the index listed too late.
 *
 * A stage always comes from reading the device's record, so a timeout is never inferred from the board. The board is only
 * a cache: if it is lost or damaged, it is filled again.
 */

import type { Change } from "../../core/catalog/change.ts";
import type { Reach } from "../../core/catalog/reach.ts";
import { type RolloutPolicy, rolloutTimes } from "../../core/documents/deployment/rollout-policy.ts";
import type { OperationStatus } from "../../core/rollout/operation-stage.ts";
import { type Uptime, uptimeSince } from "../../core/rollout/uptime.ts";
import type { DeviceRecord } from "../../core/status/device-record.ts";
import { sameValue } from "../../core/util/digest.ts";
import type { ReportRequest } from "../messaging/request-report.ts";
import type { Services } from "../services.ts";
import { readShardActivity } from "../store/activity.ts";
import { etagIn } from "../store/attributes.ts";
import { readRetainedChanges } from "../store/changes.ts";
import { selectReach } from "../store/devices.ts";
import { type Fleet, isolated } from "../store/fleet.ts";
import type { Item } from "../store/item-kind.ts";
import type { BoardEntry, BoardHead, BoardProgress } from "../store/items.ts";
import { keys, shardFor, shards } from "../store/keys.ts";
import {
  type BoardShard,
  emptyShard,
  entryMaker,
  readBoardShard,
  toBoardShard,
  writeBoardShard,
} from "./board-store.ts";

/** What a board is about. `id` starts with the number of the change that started it. */
export type Subject = {
  id: string;
  policy: RolloutPolicy;
  reach: Reach | undefined;
  uptime: Uptime;
  /** The change for which `reconcile` leaves seeds. They are of use only until the first device is admitted. */
  seededBy?: number;
  statusOf(record: DeviceRecord): OperationStatus[];
  /** Says whether a change is one of its own steps, and which. */
  eventIn(change: Change): string | undefined;
  /** Says whether someone else's change can bring devices in that it does not name, as by ending an override. */
  isWidenedBy?(change: Change): Promise<boolean>;
};

/** A board of up to this size is cheap enough to bring up to date for every request that shows it. */
export const smallBoardSize = 200;

const activityOverlapMs = 20_000;
const maxActivityPerShard = 20_000;
const recheckedPerStep = 24;
const devicesPerRead = 400;

const isBusy = ({ stage }: BoardEntry): boolean =>
  stage === "updating" || stage === "soaking" || stage === "unreachable";

/** Makes the head agree with entries that were written without it, so that whatever they lack is followed again. */
function adoptProgress(head: BoardHead, shard: number, progress: BoardProgress & { etag?: string }): void {
  head.shards[shard] = { scanned: progress.scanned, etag: progress.etag };
  head.since = Math.min(head.since, progress.since);
  head.change = Math.min(head.change, progress.change);
}

export class Board {
  /** The reports that the devices which were just read still owe. */
  readonly requests: ReportRequest[] = [];
  /** The whole statuses of the devices that were just read. */
  readonly fresh = new Map<string, OperationStatus>();
  /** The start of the etag of each status that the index has listed. */
  readonly #reported = new Map<string, string>();
  readonly #modified = new Set<number>();
  readonly #toEntry: ReturnType<typeof entryMaker>;

  private constructor(
    private readonly services: Services,
    private readonly fleet: Fleet,
    private readonly subject: Subject,
    private readonly stored: Item<BoardHead | null> | undefined,
    private readonly head: BoardHead,
    private readonly shards: BoardShard[],
  ) {
    this.#toEntry = entryMaker(subject.policy);
  }

  static async open(
    services: Services,
    fleet: Fleet,
    subject: Subject,
    stored?: Item<BoardHead | null>,
  ): Promise<Board> {
    const head: BoardHead = structuredClone(stored?.body) ?? {
      shards: shards.map(() => ({ scanned: "" })),
      since: services.now(),
      change: fleet.head.change.number,
      rechecked: "",
      size: 0,
    };
    const loaded = head.shards.map(async (position, shard) => {
      if (!position.etag) return emptyShard();
      const found = await readBoardShard(services.store, subject.id, shard, position.etag);
      if (!found) position.scanned = "";
      if (found?.replaced) adoptProgress(head, shard, found.replaced);
      return found?.board ?? emptyShard();
    });
    const board = new Board(services, fleet, subject, stored, head, await Promise.all(loaded));
    for (const [shard, { stale }] of board.shards.entries()) if (stale.size > 0) board.#modified.add(shard);
    if (!stored?.body && subject.seededBy !== undefined)
      await Promise.all(shards.map((shard) => board.#loadSeed(shard)));
    return board;
  }

  /** True if every device has been read since it last changed. */
  get isCurrent(): boolean {
    return this.isScanned && this.shards.every(({ stale }) => stale.size === 0);
  }

  get isScanned(): boolean {
    return this.head.shards.every(({ scanned }) => scanned === null);
  }

  statuses(): OperationStatus[] {
    return this.shards.flatMap(({ entries }) =>
      [...entries.values()].map((entry) => this.fresh.get(entry.device) ?? entry),
    );
  }

  /** Reads what has changed, for as long as there is time. */
  async update(hasTime: () => boolean): Promise<void> {
    const now = this.services.now();
    await Promise.all([this.#followChanges(now), this.#followActivity(now)]);
    // While reports wait in a backlog, their devices are not overdue, and asking them again would only add to it.
    const { lostAfterMs } = rolloutTimes(this.subject.policy);
    const isDue = (at: number): boolean =>
      at <= now && uptimeSince(this.subject.uptime, at - lostAfterMs) >= lostAfterMs;
    for (const { entries } of this.shards)
      for (const { device, dueAt } of entries.values())
        if (dueAt !== undefined && isDue(dueAt)) this.#markStale(device);
    // A new board has nothing to make up for.
    if (this.stored?.body) this.#markNextInTurn();
    do await this.#scan();
    while (!this.isScanned && hasTime());
    // Each round takes from every shard, so that none is always last.
    do await this.read(this.shards.flatMap(({ stale }) => [...stale].slice(0, devicesPerRead / shards.length)));
    while (this.shards.some(({ stale }) => stale.size > 0) && hasTime());
  }

  /** Returns true if that has changed the stage of any of the devices. */
  async read(names: readonly string[]): Promise<boolean> {
    const unread = names.filter((name) => !this.fresh.has(name));
    for (const name of names) this.shards[shardFor(name)]?.stale.delete(name);
    return (await this.fleet.devices(unread, this.#reported)).map((record) => this.#evaluate(record)).includes(true);
  }

  /** Does nothing to the head if another run has saved the board meanwhile. */
  async save(view: unknown): Promise<void> {
    const { store } = this.services;
    for (const [shard, { stale }] of this.shards.entries()) if (stale.size > 0) this.#modified.add(shard);
    const writes = [...this.#modified].map(async (shard) => {
      const position = this.head.shards[shard];
      if (!position) return;
      const progress = { scanned: position.scanned, change: this.head.change, since: this.head.since };
      position.etag = await writeBoardShard(
        store,
        this.subject.id,
        shard,
        this.shards[shard] ?? emptyShard(),
        progress,
      );
    });
    await Promise.all(writes);
    const size = this.#size();
    const head = { ...this.head, size, view: size > smallBoardSize ? view : undefined };
    await store.table.putIfMatch(keys.board(this.subject.id), head, this.stored?.etag);
  }

  async #loadSeed(shard: number): Promise<void> {
    const seed = (await this.services.store.table.get(keys.boardSeed(this.subject.id, shard)))?.body;
    // A seed can be newer than this run's catalog.
    if (!seed || seed.change > this.fleet.head.change.number) return;
    this.shards[shard] = toBoardShard(seed);
    adoptProgress(this.head, shard, seed);
    this.#modified.add(shard);
  }

  #size(): number {
    return this.shards.reduce((sum, { entries }) => sum + entries.size, 0);
  }

  #markStale(name: string): void {
    this.shards[shardFor(name)]?.stale.add(name);
  }

  #set(name: string, entry: BoardEntry | undefined): void {
    const shard = shardFor(name);
    const entries = this.shards[shard]?.entries;
    if (sameValue(entries?.get(name), entry)) return;
    if (entry) entries?.set(name, entry);
    else entries?.delete(name);
    this.#modified.add(shard);
  }

  #evaluate(record: DeviceRecord): boolean {
    const { name } = record.device;
    const before = this.shards[shardFor(name)]?.entries.get(name);
    const [status] = isolated(record, this.subject.statusOf, this.subject.statusOf);
    this.shards[shardFor(name)]?.stale.delete(name);
    if (status?.request) this.requests.push({ record, proof: status.request });
    if (status) this.fresh.set(name, status);
    this.#set(name, status && this.#toEntry(status));
    return before?.stage !== status?.stage;
  }

  async #scan(): Promise<void> {
    const selection = selectReach(this.subject.reach);
    const pages = this.head.shards.map(async (position, shard) => {
      if (position.scanned === null) return;
      const { records, next } = await this.fleet.shardPage(shard, selection, position.scanned);
      for (const record of records) this.#evaluate(record);
      position.scanned = next ?? null;
    });
    await Promise.all(pages);
  }

  async #followChanges(now: number): Promise<void> {
    const { head, fleet, subject } = this;
    const changes = await readRetainedChanges(this.services.store, fleet.head, head.change, fleet.head.change.number);
    // This goes back if a later run has saved the board. This run judges devices by an older catalog, in which an admitted
    // one can seem to be outside the rollout, so the next run has to follow the changes since then again.
    head.change = fleet.head.change.number;
    const dueAt = now + rolloutTimes(subject.policy).lostAfterMs;
    for (const change of changes) {
      const event = subject.eventIn(change);
      // A device that has just been admitted is updating, and has nothing else to say until it reports.
      for (const name of event === "admitted" && change.scope !== "all" ? change.scope : []) {
        const entry = this.shards[shardFor(name)]?.entries.get(name);
        if (entry?.stage === "waiting")
          this.#set(name, {
            device: name,
            properties: entry.properties,
            provesNothing: entry.provesNothing,
            stage: "updating",
            dueAt,
          });
        else this.#markStale(name);
      }
      if (event === "running")
        for (const { device, stage } of this.statuses()) if (stage === "failed") this.#markStale(device);
      // The devices that were passed over can now be admitted.
      if (change.now && event === undefined)
        for (const { device, stage } of this.statuses()) if (stage === "skipped") this.#markStale(device);
      for (const { name } of change.devices) this.#markStale(name);
      if (event === undefined) await this.#followOtherChange(change);
    }
  }

  /** A change to another deployment can bring a device into the rollout without editing the device. */
  async #followOtherChange(change: Change): Promise<void> {
    if (change.scope !== "all") {
      for (const name of change.scope) if (!this.shards[shardFor(name)]?.entries.has(name)) this.#markStale(name);
    } else if (this.#size() <= smallBoardSize || (await this.subject.isWidenedBy?.(change))) {
      for (const position of this.head.shards) position.scanned = "";
    }
  }

  async #followActivity(now: number): Promise<void> {
    const since = Math.min(this.head.since, now) - activityOverlapMs;
    this.head.since = now;
    // Without the index, one scan follows another. A shard that started again at once would keep the board unfinished.
    const wasScanned = this.isScanned;
    const reads = this.shards.map(async (board, shard) => {
      const position = this.head.shards[shard];
      const activity = await readShardActivity(this.services.store, shard, { since, limit: maxActivityPerShard });
      if (position && (activity ? activity.length === maxActivityPerShard : wasScanned)) position.scanned ??= "";
      const seen = new Set(board.seen);
      const relevant = (activity ?? []).filter(
        ({ name, part }) => part === "device" || (part !== "target" && board.entries.has(name)),
      );
      const unseen = relevant.filter(({ stamp }) => !seen.has(stamp));
      for (const { name, part, stamp } of unseen) {
        board.stale.add(name);
        if (part === "status") this.#reported.set(name, etagIn(stamp));
      }
      if (unseen.length === 0) return;
      board.seen = relevant.map(({ stamp }) => stamp);
      this.#modified.add(shard);
    });
    await Promise.all(reads);
  }

  #markNextInTurn(): void {
    const all = this.shards.flatMap(({ entries }) => [...entries.values()]);
    const busy = all.length > recheckedPerStep ? all.filter(isBusy) : [];
    const names = (busy.length > 0 ? busy : all).map(({ device }) => device);
    const start = names.indexOf(this.head.rechecked) + 1;
    const next = [
      ...names.slice(start, start + recheckedPerStep),
      ...names.slice(0, Math.min(start, recheckedPerStep)),
    ].slice(0, recheckedPerStep);
    for (const name of next) this.#markStale(name);
    this.head.rechecked = next.at(-1) ?? "";
  }
}
