import { type Catalog, type DeploymentRevision, findRevision } from "../../core/catalog/catalog.ts";
import { mayCreateCycle } from "../../core/change/catalog-cycles.ts";
import type { ChangeRequest } from "../../core/change/change-request.ts";
import { isNoOp, type PendingChange } from "../../core/change/pending-change.ts";
import type { DevicePlan } from "../../core/plan/device-plan.ts";
import { enforceGuards, type Guards } from "../../core/plan/guards.ts";
import { sameValue } from "../../core/util/digest.ts";
import type { Fleet } from "../store/fleet.ts";
import { createPlanner } from "./plan.ts";

/** What decides which devices a deployment matches. */
function matchingFields(catalog: Catalog, name: string): unknown {
  const { workloads: _, rollout: __, priority: ___, ...fields } = findRevision(catalog, name)?.deployment ?? {};
  return fields;
}

function mayGiveDeviceCycle(before: Catalog, pending: PendingChange): boolean {
  if (pending.deployments.length > 0 && mayCreateCycle(before, pending.catalog)) return true;
  // An edit of a device can bring deployments together on it.
  const hasDependencies = ({ deployment }: DeploymentRevision): boolean =>
    Object.values(deployment.workloads).some(({ dependsOn }) => dependsOn);
  return pending.devices.length > 0 && pending.catalog.revisions.some(hasDependencies);
}

/**
 * Plans the change on the server, and throws if it must be refused. It runs inside the commit, so no other change can
 * come between the check and the write. The usual change, such as a new image, needs no device to be read.
 */
export async function checkGuards(
  fleet: Fleet,
  request: ChangeRequest,
  pending: PendingChange,
  guards: Guards,
  now: number,
): Promise<void> {
  if (isNoOp(pending)) return;
  const needsEveryDevice =
    guards.maxRestarts !== undefined ||
    request.type === "delete-secret" ||
    (request.type === "command" && request.command !== "stop") ||
    mayGiveDeviceCycle(fleet.catalog, pending);
  const mayRematch =
    pending.devices.length > 0 ||
    pending.deployments.some(
      ({ name }) => !sameValue(matchingFields(fleet.catalog, name), matchingFields(pending.catalog, name)),
    );
  const edited = pending.deployments.filter(({ before, after }) => before && after);
  const mayBeEmptied = guards.refuseEmptyMatch && mayRematch && request.type === "apply" ? edited : [];
  if (!needsEveryDevice && mayBeEmptied.length === 0) return;

  const { selection, view } = createPlanner(fleet, request, pending, now);
  const eachHasMatch = (plans: DevicePlan[]): boolean =>
    mayBeEmptied.every(({ name }) => plans.some(({ matchedAfter }) => matchedAfter.includes(name)));
  const plans = await fleet.collect(selection, view, needsEveryDevice ? undefined : eachHasMatch);
  enforceGuards(plans, mayBeEmptied, guards);
}
