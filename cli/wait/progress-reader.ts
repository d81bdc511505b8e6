/**
 * Reads the progress of a wait at a cost that follows what happens. It reads all affected devices once. After that it reads
 * those that have reported, and a few others in turn, which makes up for what the list of activity misses or time changes.
 */
import { chunks } from "../../core/util/records.ts";
import type { WaitTracker } from "../../core/wait/tracker.ts";
import type { Replies } from "../../functions/api/routes.ts";
import { ActivityFollower } from "../client/activity.ts";
import type { Client } from "../client/client.ts";

/** Up to this many devices are cheaper to read than to ask about. */
const maxReadEachTime = 20;
const recheckedPerPoll = 10;
const devicesPerRequest = 500;

type Progress = Pick<Replies["query/progress"], "items" | "reconciled" | "at">;

export class ProgressReader {
  #hasReadAll = false;
  /** It is undefined for a control plane of release 0.1.0. */
  #activity: ActivityFollower | undefined;
  /** The devices that have changed, until a read of them has succeeded. */
  readonly #changed = new Set<string>();
  #turn = 0;

  constructor(
    private readonly client: Client,
    private readonly target: Replies["changes"],
    private readonly settleMs: number,
    private readonly tracker: WaitTracker,
  ) {}

  async poll(signal: AbortSignal): Promise<{ hasSettled: boolean; reconciled: boolean }> {
    const asked = this.#hasReadAll
      ? await this.#pickDevices(signal)
      : this.tracker.devices().map(({ device }) => device);
    const pages = this.#hasReadAll ? await this.#readNamed(asked, signal) : await this.#readAll(signal);
    const reconciled = pages.every((page) => page.reconciled);
    const items = pages.flatMap((page) => page.items);
    const at = pages[0]?.at;
    if (!this.#hasReadAll && at !== undefined)
      this.#activity = new ActivityFollower(this.client, at, (entry) => this.#isNews(entry));
    this.#hasReadAll ||= reconciled || at !== undefined;
    this.#changed.clear();
    return { hasSettled: this.tracker.update(asked, items), reconciled };
  }

  /** A device reports after its target is written, so that write alone is no news. Nor is the progress of a pull. */
  #isNews({ device, part, at, inTransition }: Replies["query/activity"]["items"][number]): boolean {
    const { watch } = this.target;
    // The list reaches back a few seconds, to the answers to an earlier change.
    if (watch.stored && at <= watch.at) return false;
    return part !== "target" && !this.tracker.waitsOnlyFor(device, inTransition);
  }

  async #readAll(signal: AbortSignal): Promise<Progress[]> {
    const { watch, scope } = this.target;
    if (scope !== "all") return this.#readNamed(scope, signal);
    const request = { watch: { ...watch, unchanged: [], leaving: [] }, settleMs: this.settleMs };
    const [named, all] = [
      new Set([...watch.unchanged, ...watch.leaving]),
      await this.client.all("query/progress", request, signal),
    ];
    const others = { ...all, items: all.items.filter(({ device }) => !named.has(device)) };
    return [others, ...(named.size > 0 ? await this.#readNamed([...named], signal) : [])];
  }

  /** Each request names only its own devices, so its size does not depend on how many there are. */
  async #readNamed(names: readonly string[], signal: AbortSignal): Promise<Progress[]> {
    const { watch } = this.target;
    const [unchanged, leaving] = [new Set(watch.unchanged), new Set(watch.leaving)];
    const pages: Progress[] = [];
    for (const devices of names.length > 0 ? chunks(names, devicesPerRequest) : [[]]) {
      const own = {
        unchanged: devices.filter((name) => unchanged.has(name)),
        leaving: devices.filter((name) => leaving.has(name)),
      };
      pages.push(
        await this.client.all(
          "query/progress",
          { watch: { ...watch, ...own }, devices, settleMs: this.settleMs },
          signal,
        ),
      );
    }
    return pages;
  }

  async #pickDevices(signal: AbortSignal): Promise<string[]> {
    const open = this.tracker.unsettled();
    const news = open.length > maxReadEachTime ? (await this.#activity?.poll(signal))?.devices : undefined;
    if (!news) return open;
    for (const name of news) this.#changed.add(name);
    const start = (this.#turn++ * recheckedPerPoll) % open.length;
    return open.filter(
      (name, index) => this.#changed.has(name) || (index >= start && index < start + recheckedPerPoll),
    );
  }
}
