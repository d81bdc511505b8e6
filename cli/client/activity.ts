import type { ActivityReply } from "../../core/api/schemas.ts";
import type { Client } from "./client.ts";

/** `devices` is undefined if any device may have changed. */
export type News = { devices: Set<string> | undefined; head: number };

/** Tells which devices have changed since it last looked. `since` is the `at` of a read of those devices. */
export class ActivityFollower {
  #seen = new Set<string>();

  constructor(
    private readonly client: Client,
    private since: number,
    private readonly isRelevant: (entry: ActivityReply["items"][number]) => boolean = () => true,
  ) {}

  async poll(signal?: AbortSignal): Promise<News> {
    const { items, at, head, complete } = await this.client.all("query/activity", { since: this.since }, signal);
    const unseen = items.filter((entry) => !this.#seen.has(entry.device + entry.stamp) && this.isRelevant(entry));
    [this.since, this.#seen] = [at, new Set(items.map(({ device, stamp }) => device + stamp))];
    return { devices: complete ? new Set(unseen.map(({ device }) => device)) : undefined, head };
  }
}
