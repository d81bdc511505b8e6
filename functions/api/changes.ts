import type { Replies, RequestOf } from "../../core/api/schemas.ts";
import type { Scope } from "../../core/catalog/change.ts";
import { type ChangeRequest, devicesNamedBy } from "../../core/change/change-request.ts";
import { computeScope } from "../../core/change/pending-change.ts";
import { type Prepared, prepareChange } from "../../core/change/prepare-change.ts";
import type { Deployment } from "../../core/documents/kinds.ts";
import { planDevice } from "../../core/plan/device-plan.ts";
import { toPreparedChange } from "../../core/target/apply-change.ts";
import { omit } from "../../core/util/records.ts";
import type { WaitSpec } from "../../core/wait/wait-spec.ts";
import { commit, readSnapshot } from "../changes/commit.ts";
import { sealSecret, secretEraser } from "../secrets/secrets.ts";
import type { Services } from "../services.ts";
import { Fleet } from "../store/fleet.ts";
import { findRollback } from "./history.ts";
import { rolloutsToFollow } from "./waits.ts";

function appliedBy(proposal: ChangeRequest): Deployment[] {
  return proposal.type === "apply" ? proposal.documents.filter((document) => document.kind === "Deployment") : [];
}

/** Wider than the change's own scope: an operator also asks after the documents that turned out unchanged. */
function concernOf(proposal: ChangeRequest, changed: Scope): Scope {
  const applied = appliedBy(proposal).map((deployment) => ({ deployment }));
  return changed === "all" ? changed : computeScope(applied, [...changed, ...devicesNamedBy(proposal)]);
}

function subjectOf(proposal: ChangeRequest): WaitSpec["subject"] {
  if (proposal.type === "command") return { type: "command", device: proposal.device, workload: proposal.workload };
  if (proposal.type === "drain" || proposal.type === "undrain") return { type: proposal.type, device: proposal.device };
  return undefined;
}

async function rollbackFor({ store }: Services, fleet: Fleet, proposal: ChangeRequest): Promise<Prepared["rollback"]> {
  return proposal.type === "rollback" ? findRollback(store, fleet, proposal.deployment, proposal.to) : undefined;
}

export async function planProposal(
  services: Services,
  { proposal, page }: RequestOf<"query/plan">,
): Promise<Replies["query/plan"]> {
  const fleet = await Fleet.read(services.store);
  const named = devicesNamedBy(proposal);
  const rollback = await rollbackFor(services, fleet, proposal);
  const pending = prepareChange(await readSnapshot(fleet, named, services.now()), proposal, { rollback });
  const applied = new Set(appliedBy(proposal).map(({ name }) => name));

  // A plan shows where the change's rollouts end, and not their first wave.
  const staged = pending.rollouts?.flatMap(({ name, event }) => (event === "started" ? name : [])) ?? [];
  const running = staged.filter((name) => pending.catalog.rollouts[name]?.state === "running");
  const catalog = { ...pending.catalog, rollouts: omit(pending.catalog.rollouts, running) };
  // Past every real change, also one that a device has taken in since the head was read.
  const step = toPreparedChange(
    { ...pending, origin: undefined, number: Number.MAX_SAFE_INTEGER, at: services.now() },
    catalog,
  );
  const concern = concernOf(proposal, pending.scope);
  const selection = concern === "all" ? { names: named, only: false } : { names: concern, only: true };
  const reviews = await fleet.page(selection, page, (record) => {
    const review = planDevice(record, fleet.catalog, step, applied);
    const { device: _, ...findings } = review;
    return Object.values(findings).some((list) => list.length > 0) ? [review] : [];
  });
  const devices = pending.devices.map(({ name, type }) => ({ name, type }));
  return {
    ...reviews,
    head: fleet.head.change.number,
    deployments: pending.deployments,
    devices,
    secret: pending.secret,
    rules: pending.rules,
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
    pending: async (snapshot, fleet) =>
      prepareChange(snapshot, proposal, { sealed, rollback: await rollbackFor(services, fleet, proposal) }),
  });
  await erase?.();

  const edited = new Set(stored ? change.devices.map(({ name }) => name) : []);
  const deployments =
    proposal.type === "rollback" ? [proposal.deployment] : appliedBy(proposal).map(({ name }) => name);
  const staged = (stored && change.rollouts?.map(({ name }) => name)) || [];
  const watch: WaitSpec = {
    change: change.number,
    at: stored ? change.at : services.now(),
    subject: subjectOf(proposal),
    stored,
    deployments,
    rollouts: rolloutsToFollow(await services.store.catalogs.at(change.index), [...deployments, ...staged]),
    unchanged: named.filter((name) => !edited.has(name)),
    leaving: proposal.type === "delete" ? named : [],
  };
  return { watch, scope: concernOf(proposal, stored ? change.scope : []) };
}
