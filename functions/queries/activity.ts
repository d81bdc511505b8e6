import * as z from "zod";
import type { ActivityReply, ActivityRequest } from "../../core/api/schemas.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { decode } from "../../core/util/json.ts";
import type { Services } from "../services.ts";
import { readShardActivity } from "../store/activity.ts";
import { Activity, hintsIn, stampTime } from "../store/attributes.ts";
import { readPositions } from "../store/fleet.ts";
import { shards } from "../store/keys.ts";

const overlapMs = 10_000;
const entriesPerShard = 1000;

/** For each shard, the last entry that was returned, or null if the shard is finished. */
const PageToken = z.array(Activity.nullable()).length(shards.length);

export async function listActivity({ store, now }: Services, { since, page }: ActivityRequest): Promise<ActivityReply> {
  const starts = page === undefined ? shards.map(() => undefined) : decode(PageToken, page);
  if (!starts) throw new ValidationError("page: must be the `next` of an earlier reply");
  const at = now();
  const { head, cursors } = await readPositions(store);
  const query = { since: Math.min(since, at) - overlapMs, limit: entriesPerShard };
  const pages = await Promise.all(
    starts.map((after, shard) => {
      const { change = 0, at: writtenAt = 0 } = cursors[shard] ?? {};
      const withChanges = change < head.change.number || writtenAt >= query.since;
      return after === null ? [] : readShardActivity(store, shard, { ...query, after, withChanges });
    }),
  );
  const rest = pages.map((entries) => entries?.[entriesPerShard - 1] ?? null);
  return {
    items: pages.flatMap((entries = []) =>
      entries.map(({ name, part, stamp }) => ({
        device: name,
        part,
        stamp,
        at: stampTime(stamp),
        inTransition: hintsIn(stamp),
      })),
    ),
    next: rest.some(Boolean) ? JSON.stringify(PageToken.parse(rest)) : undefined,
    at,
    head: head.change.number,
    complete: pages.every(Boolean),
  };
}
