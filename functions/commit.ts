import type { Change } from "../core/change/change.ts";
import { type Draft, isEmptyDraft, type Present } from "../core/change/draft.ts";
import { Overtaken } from "../core/errors.ts";
import { unknownDevice } from "../core/model/device.ts";
import { retry } from "../core/retry.ts";
import type { Services } from "./services.ts";
import { advanceHead, readChanges } from "./store/changes.ts";
import { Fleet } from "./store/fleet.ts";
import { keys, shards } from "./store/keys.ts";
import { Contention } from "./store/table.ts";

export type Act = {
  id: string;
  /** A change from before the act was first tried. Left out where drafting it again would find nothing to do. */
  after?: number;
  /** It was checked against `after`, and must be committed onto nothing else. */
  exactly?: boolean;
  by: string;
  /** The devices that `draft` looks at. */
  devices: readonly string[];
  draft(present: Present, fleet: Fleet): Draft | Promise<Draft>;
};

/** With nothing to store, `change` is the current one. */
export type Committed = { change: Change; stored: boolean };

const giveUpAfterMs = 20_000;
const furthestRepeat = 1000;

export async function presentOf(fleet: Fleet, names: readonly string[], now: number): Promise<Present> {
  const records = new Map((await fleet.devices(names)).map((record) => [record.device.name, record]));
  return {
    catalog: fleet.catalog,
    device: (name) => records.get(name)?.device ?? unknownDevice(name),
    placements: (name) => records.get(name)?.target.placements ?? [],
    head: fleet.head.change.number,
    now,
  };
}

function commitWithRetries({ store, now }: Services, act: Act): Promise<Committed> {
  let searched = act.after;
  const attempt = async (): Promise<Committed> => {
    const fleet = await Fleet.read(store);
    const { head } = fleet;
    const latest = head.change.number;
    const since = await readChanges(store, head, Math.max(searched ?? latest, latest - furthestRepeat), latest);
    const earlierTry = since.find(({ id }) => id === act.id);
    if (earlierTry) return { change: earlierTry, stored: true };
    searched = latest;

    if (act.exactly && latest !== act.after)
      throw new Overtaken("other changes keep coming between the check and the commit");
    const draft = await act.draft(await presentOf(fleet, act.devices, now()), fleet);
    if (isEmptyDraft(draft)) return { change: head.change, stored: false };
    const { catalog: _, ...edits } = draft;
    const index = await store.catalogs.store(draft);
    const change = { number: latest + 1, id: act.id, at: now(), by: act.by, index, ...edits };
    if (await advanceHead(store, head, change)) return { change, stored: true };
    throw new Contention(keys.head);
  };
  const retryIf = (error: Error): boolean => error instanceof Contention;
  return retry(attempt, { timeoutMs: giveUpAfterMs, minDelayMs: 10, maxDelayMs: 500, retryIf });
}

/** Drafts the act against the head and commits it, again and again if others get there first. */
export async function commit(services: Services, act: Act): Promise<Committed> {
  const committed = await commitWithRetries(services, act);
  if (committed.stored) {
    // The change stands either way, and `sweep` finds a shard that was not told.
    await services.queue.nudge(shards).catch((error) => services.log.warn("could not queue a change", { error }));
  }
  return committed;
}
