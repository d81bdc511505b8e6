import type { Replies, RequestOf } from "../../core/api.ts";
import type { Scope } from "../../core/change/change.ts";
import { scopeOf } from "../../core/change/draft.ts";
import { draftProposal, type Prepared } from "../../core/change/draft-proposal.ts";
import { stepOf } from "../../core/change/fold.ts";
import { devicesNamedBy, type Proposal } from "../../core/change/proposal.ts";
import { reviewDevice } from "../../core/change/review.ts";
import type { Watch } from "../../core/fleet/watch.ts";
import type { Deployment } from "../../core/model/documents.ts";
import { omit } from "../../core/records.ts";
import { commit, presentOf } from "../commit.ts";
import { sealSecret, secretEraser } from "../secrets.ts";
import type { Services } from "../services.ts";
import { Fleet } from "../store/fleet.ts";
import { findRollback } from "./history.ts";
import { rolloutsToWatch } from "./watches.ts";

function appliedBy(proposal: Proposal): Deployment[] {
  return proposal.type === "apply" ? proposal.documents.filter((document) => document.kind === "Deployment") : [];
}

/** Wider than the change's own scope: an operator also asks after the documents that turned out unchanged. */
function concernOf(proposal: Proposal, changed: Scope): Scope {
  const applied = appliedBy(proposal).map((deployment) => ({ deployment }));
  return changed === "all" ? changed : scopeOf(applied, [...changed, ...devicesNamedBy(proposal)]);
}

function subjectOf(proposal: Proposal): Watch["subject"] {
  if (proposal.type === "command") return { type: "command", device: proposal.device, workload: proposal.workload };
  if (proposal.type === "drain" || proposal.type === "undrain") return { type: proposal.type, device: proposal.device };
  return undefined;
}

async function rollbackFor({ store }: Services, fleet: Fleet, proposal: Proposal): Promise<Prepared["rollback"]> {
  return proposal.type === "rollback" ? findRollback(store, fleet, proposal.deployment, proposal.to) : undefined;
}

export async function planProposal(
  services: Services,
  { proposal, page }: RequestOf<"query/plan">,
): Promise<Replies["query/plan"]> {
  const fleet = await Fleet.read(services.store);
  const named = devicesNamedBy(proposal);
  const rollback = await rollbackFor(services, fleet, proposal);
  const draft = draftProposal(await presentOf(fleet, named, services.now()), proposal, { rollback });
  const applied = new Set(appliedBy(proposal).map(({ name }) => name));

  // A plan shows where the change's rollouts end, and not their first wave.
  const staged = draft.rollouts?.flatMap(({ name, event }) => (event === "started" ? name : [])) ?? [];
  const running = staged.filter((name) => draft.catalog.rollouts[name]?.state === "running");
  const catalog = { ...draft.catalog, rollouts: omit(draft.catalog.rollouts, running) };
  // Past every real change, also one that a device has taken in since the head was read.
  const step = stepOf({ ...draft, origin: undefined, number: Number.MAX_SAFE_INTEGER, at: services.now() }, catalog);
  const concern = concernOf(proposal, draft.scope);
  const selection = concern === "all" ? { names: named, only: false } : { names: concern, only: true };
  const reviews = await fleet.page(selection, page, (record) => {
    const review = reviewDevice(record, fleet.catalog, step, applied);
    const { device: _, ...findings } = review;
    return Object.values(findings).some((list) => list.length > 0) ? [review] : [];
  });
  const devices = draft.devices.map(({ name, type }) => ({ name, type }));
  return {
    ...reviews,
    head: fleet.head.change.number,
    deployments: draft.deployments,
    devices,
    secret: draft.secret,
    rules: draft.rules,
    staged,
  };
}

export async function commitProposal(
  services: Services,
  { proposal, id, after, exactly, value = "" }: RequestOf<"changes">,
  { by }: { by: string },
): Promise<Replies["changes"]> {
  const named = devicesNamedBy(proposal);
  let sealed: Prepared["sealed"];
  if (proposal.type === "set-secret") {
    const { secrets } = (await Fleet.read(services.store)).catalog;
    sealed = { by, version: await sealSecret(services, secrets, proposal.name, Buffer.from(value, "base64")) };
  }
  const erase = proposal.type === "delete-secret" ? await secretEraser(services, proposal.name) : undefined;
  const { change, stored } = await commit(services, {
    id,
    after,
    exactly,
    by,
    devices: named,
    draft: async (present, fleet) =>
      draftProposal(present, proposal, { sealed, rollback: await rollbackFor(services, fleet, proposal) }),
  });
  await erase?.();

  const edited = new Set(stored ? change.devices.map(({ name }) => name) : []);
  const deployments =
    proposal.type === "rollback" ? [proposal.deployment] : appliedBy(proposal).map(({ name }) => name);
  const staged = (stored && change.rollouts?.map(({ name }) => name)) || [];
  const watch: Watch = {
    change: change.number,
    at: stored ? change.at : services.now(),
    subject: subjectOf(proposal),
    stored,
    deployments,
    rollouts: rolloutsToWatch(await services.store.catalogs.at(change.index), [...deployments, ...staged]),
    unchanged: named.filter((name) => !edited.has(name)),
    leaving: proposal.type === "delete" ? named : [],
  };
  return { watch, scope: concernOf(proposal, stored ? change.scope : []) };
}
