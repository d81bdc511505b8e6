import { randomUUID } from "node:crypto";
import { draftEdits } from "../core/change/draft.ts";
import { sameValue } from "../core/digest.ts";
import { own } from "../core/records.ts";
import { decide } from "../core/rollout/decide.ts";
import { draftDecision } from "../core/rollout/draft-rollout.ts";
import { holds, type Rollout } from "../core/rollout/rollout.ts";
import { type Standing, standingsIn } from "../core/rollout/standing.ts";
import { type RolloutView, rolloutView } from "../core/rollout/view.ts";
import { commit } from "./commit.ts";
import type { Services } from "./services.ts";
import { readHead } from "./store/changes.ts";
import { Fleet } from "./store/fleet.ts";

async function standingsOf(fleet: Fleet, name: string, rollout: Rollout, now: number): Promise<Standing[]> {
  const standings: Standing[] = [];
  const view = standingsIn(fleet.catalog, name, rollout, now);
  let page: string | undefined;
  do {
    const { items, next } = await fleet.page({ names: [], only: false }, page, view);
    for (const item of items) standings.push(item);
    page = next;
  } while (page !== undefined);
  return standings;
}

async function advance(services: Services, name: string): Promise<void> {
  const now = services.now();
  const fleet = await Fleet.read(services.store);
  const rollout = own(fleet.catalog.rollouts, name);
  if (rollout?.state !== "running") return;
  const decision = decide(rollout, await standingsOf(fleet, name, rollout, now));
  if (decision.type === "wait") return;

  const { source } = rollout.back;
  const back = typeof source === "string" ? (await services.store.catalogs.listings([source])).get(source) : source;
  await commit(services, {
    id: randomUUID(),
    by: "drover",
    devices: [],
    // Another function, or a person, may have moved it meanwhile.
    draft: (present) =>
      sameValue(own(present.catalog.rollouts, name), rollout)
        ? draftDecision(present, name, rollout, decision, back)
        : draftEdits(present, []),
  });
}

/** Takes each running rollout one step on, if it can go. With none running it costs one read. */
export async function advanceRollouts(services: Services): Promise<void> {
  const { store, log } = services;
  const { rollouts } = await store.catalogs.at((await readHead(store)).change.index);
  for (const [name, { state }] of Object.entries(rollouts)) {
    if (state !== "running") continue;
    await advance(services, name).catch((error) =>
      log.error("could not advance a rollout", { deployment: name, error }),
    );
  }
}

export async function viewRollouts(
  { store, now }: Services,
  names: readonly string[] | undefined,
): Promise<RolloutView[]> {
  const asOf = now();
  const fleet = await Fleet.read(store);
  const views: RolloutView[] = [];
  for (const [name, rollout] of Object.entries(fleet.catalog.rollouts).filter(
    ([name]) => names?.includes(name) ?? true,
  )) {
    views.push(rolloutView(name, rollout, holds(rollout) ? await standingsOf(fleet, name, rollout, asOf) : []));
  }
  return views;
}
