import type { PlanReply, PlanRequest } from "../../core/api/schemas.ts";
import type { Scope } from "../../core/catalog/change.ts";
import { allProperties } from "../../core/catalog/device.ts";
import { editDevice } from "../../core/catalog/device-edit.ts";
import { eventKey, rolloutDeployment, rolloutSubject } from "../../core/catalog/rollout-state.ts";
import { appliedDeployments, type ChangeRequest, devicesNamedBy } from "../../core/change/change-request.ts";
import { computeScope, type PendingChange } from "../../core/change/pending-change.ts";
import { prepareChange } from "../../core/change/prepare-change.ts";
import { TermChecker } from "../../core/constraint/term-check.ts";
import { perCollection } from "../../core/documents/kinds.ts";
import { type DevicePlan, planDevice } from "../../core/plan/device-plan.ts";
import { listDocumentDiffs } from "../../core/plan/document-diffs.ts";
import { rolloutWarnings } from "../../core/plan/rollout-warnings.ts";
import type { DeviceRecord } from "../../core/status/device-record.ts";
import { toPreparedChange } from "../../core/target/apply-change.ts";
import { omit, sortedUnique } from "../../core/util/records.ts";
import type { Services } from "../services.ts";
import { type Selection, selectDevices } from "../store/devices.ts";
import { Fleet } from "../store/fleet.ts";
import { readSnapshot } from "./commit.ts";
import { findRollback } from "./rollback-target.ts";

/** This is wider than the change's own scope, because the operator also wants to hear about unchanged documents. */
export function requestScope(request: ChangeRequest, changed: Scope): Scope {
  return changed === "all"
    ? changed
    : computeScope(appliedDeployments(request), [...changed, ...devicesNamedBy(request)]);
}

/** Returns the keys of the rollouts that the change starts or resumes. */
function startedRollouts({ rollouts = [] }: PendingChange): string[] {
  return rollouts.filter(({ event }) => event === "started" || event === "running").map(eventKey);
}

type Planner = { selection: Selection; view(record: DeviceRecord): DevicePlan[] };

/** Returns which devices to read, and how to plan the change for each. A device that is not affected gives no row. */
export function createPlanner(fleet: Fleet, request: ChangeRequest, pending: PendingChange, now: number): Planner {
  // A plan shows the state after the change's rollouts have completed, and not after their first wave.
  const running = startedRollouts(pending).filter((name) => pending.catalog.rollouts[name]?.state === "running");
  const catalog = { ...pending.catalog, rollouts: omit(pending.catalog.rollouts, running) };
  // Resuming changes no device by itself, but the steps that follow can reach any of them.
  const reached = request.type === "rollout" && running.length > 0 ? "all" : pending.scope;
  // The number is above that of every real change, including one that was committed after the head was read.
  const prepared = toPreparedChange(
    { ...pending, scope: reached, origin: undefined, number: Number.MAX_SAFE_INTEGER, at: now },
    catalog,
  );
  const applied = new Set(appliedDeployments(request).map(({ name }) => name));
  const confirmed = new Set(running.filter((name) => pending.catalog.rollouts[name]?.policy.confirmWithin));
  const options = {
    applied,
    confirmed,
    running: Object.fromEntries(Object.entries(pending.catalog.rollouts).filter(([key]) => running.includes(key))),
    isRollback: request.type === "rollback",
  };
  const scope = requestScope(request, reached);
  return {
    selection: scope === "all" ? { names: devicesNamedBy(request), only: false } : selectDevices(scope),
    view(record) {
      const plan = planDevice(record, fleet.catalog, prepared, options);
      const { device: _, ...findings } = plan;
      return Object.values(findings).some((list) => list.length > 0) ? [plan] : [];
    },
  };
}

export async function planChange(
  { store, now }: Services,
  { proposal: request, page }: PlanRequest,
): Promise<PlanReply> {
  const fleet = await Fleet.read(store);
  const rollback = await findRollback(store, fleet, request);
  const pending = prepareChange(await readSnapshot(fleet, devicesNamedBy(request), now()), request, { rollback });
  const { selection, view } = createPlanner(fleet, request, pending, now());
  const constraints = appliedDeployments(request).flatMap(({ where }) => where ?? []);
  const checker = constraints.length > 0 ? new TermChecker(constraints) : undefined;
  const edits = new Map(pending.devices.map((edit) => [edit.name, edit]));
  const found = await fleet.page(selection, page, (record) => {
    // The same apply may give a device the property that a deployment selects it by.
    const edit = edits.get(record.device.name);
    const device = edit ? editDevice(record.device, edit) : record.device;
    if (device.phase !== "deleted") checker?.observe(device.name, allProperties(device));
    return view(record);
  });
  return {
    ...found,
    terms: checker?.results(),
    ...perCollection(({ collection }) => pending[collection]),
    head: fleet.head.change.number,
    deployments: pending.deployments,
    devices: pending.devices.map(({ name, type }) => ({ name, type })),
    secret: pending.secret,
    diffs: page === undefined ? listDocumentDiffs(fleet.catalog, pending) : [],
    warnings: rolloutWarnings(fleet.catalog, pending),
    staged: sortedUnique(startedRollouts(pending).map(rolloutDeployment)),
    steered:
      request.type === "rollout"
        ? pending.rollouts?.map((event) => ({ ...rolloutSubject(eventKey(event)), action: request.action }))
        : undefined,
    capabilities: ["guards", "message", "git"],
  };
}
