/** The kinds of item for events, alerts, sessions and users. */

import * as z from "zod";
import { UserView } from "../../core/api/users.ts";
import type { Episode } from "../../core/events/episodes.ts";
import type { FleetEvent } from "../../core/events/event.ts";
import { SessionEvent } from "../../core/explain/session-event.ts";
import { Activity } from "./attributes.ts";
import type { ItemKind } from "./item-kind.ts";
import { packed } from "./packed.ts";

/** What is wrong in one shard. `scanned` is the last device that its first scan has read, or null once that has finished. */
export type ShardEpisodes = {
  devices: [name: string, episodes: Episode[]][];
  inService: number;
  scanned: string | null;
};

/** The events include the changes up to `change`, and each shard's activity before its `since`, or up to its `after`. */
const EventCursor = z.object({
  change: z.int(),
  since: z.array(z.number()),
  after: z.array(Activity.nullable()).optional(),
});
export type EventCursor = z.infer<typeof EventCursor>;

/** How the last attempts to reach a webhook went. */
const Backoff = z.object({ failures: z.int(), retryAt: z.number() });

const kind = <T>(itemKind: ItemKind<T>): ItemKind<T> => itemKind;

export const eventItemKinds = {
  session: kind({ schema: SessionEvent }),
  user: kind({ schema: z.object({ user: UserView, token: z.string() }) }),
  events: kind({ ...packed<FleetEvent[]>(), fallback: [] }),
  episodes: kind({ ...packed<ShardEpisodes | null>(), fallback: null }),
  /** The devices of a shard that are in service. */
  roster: kind({ ...packed<string[]>(), fallback: [] }),
  eventCursor: kind<EventCursor | null>({ schema: EventCursor, fallback: null }),
  backoff: kind({ schema: Backoff, fallback: { failures: 0, retryAt: 0 } }),
};
