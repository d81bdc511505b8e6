/**
 * A plan compares two targets, but a device does not always run its target. It runs the previous revision after it has
 * reverted an update, and it keeps its old containers while it is draining. When a change ends either state, the
 * containers that change are those that differ from the device's last report.
 */

import * as z from "zod";
import { listReverted } from "../status/conditions.ts";
import { type DeviceRecord, lastStatus } from "../status/device-record.ts";
import { WorkloadChange } from "../target/diff.ts";
import { findPlacement } from "../target/target.ts";
import { lastChangeTo, type TargetState } from "../target/target-state.ts";
import { sortedUnique } from "../util/records.ts";

export const PlannedChange = WorkloadChange.extend({
  changes: z.array(z.string()).describe("Each of `fields`, with its old and new value."),
  opensAt: z.string().optional().describe("The change waits for a window, and can go ahead at this time."),
  cause: z.string().optional().describe("Why the container changes, if no field does."),
});
export type PlannedChange = z.infer<typeof PlannedChange>;

/** Returns what it takes to get from the reported container to the target, or undefined if they are the same. */
function actionFromReport(
  record: DeviceRecord,
  after: TargetState,
  workload: string,
): PlannedChange["action"] | undefined {
  const [row, placement] = [lastStatus(record, workload), findPlacement(after, workload)];
  if (!row) return placement && "create";
  if (!placement) return "remove";
  return row.outdated || row.hash !== placement.resolved.hash ? "replace" : undefined;
}

/** Returns the deployments that the device has reverted, and would follow again. */
function listEndedReverts(record: DeviceRecord, after: TargetState, retried: ReadonlySet<string>): string[] {
  return listReverted(record)
    .filter(
      ({ deployment, id }) =>
        retried.has(deployment) || !after.updates?.some((one) => one.deployment === deployment && one.id === id),
    )
    .flatMap(({ deployment, replaces }) => [deployment, ...replaces]);
}

/** Corrects `changes`, the difference between the targets. `retried` has the releases that would admit the device. */
export function withUnappliedChanges(
  record: DeviceRecord,
  after: TargetState,
  changes: readonly PlannedChange[],
  retried: ReadonlySet<string>,
): PlannedChange[] {
  const reverted = listEndedReverts(record, after, retried);
  const isUndrained = record.target.drain !== undefined && !after.drain;
  if (reverted.length === 0 && !isUndrained) return [...changes];

  const known = [...changes.map(({ workload }) => workload), ...after.placements.map(({ name }) => name)];
  const reported = (record.status.report?.workloads ?? []).map(({ name }) => name);
  return sortedUnique([...known, ...reported]).flatMap((workload) => {
    const planned = changes.find((change) => change.workload === workload);
    const deployment = (findPlacement(after, workload) ?? lastChangeTo(after, workload))?.deployment ?? "";
    const isReverted = reverted.includes(deployment);
    const placement = findPlacement(after, workload);
    const owesRestart = isUndrained && lastStatus(record, workload)?.owesRestart && !placement?.override?.stopped;
    if (owesRestart && placement && !planned && !isReverted)
      return {
        workload,
        deployment,
        action: "restart",
        fields: [],
        changes: [],
        cause: "the drain has held back its restart",
      };
    const wasHeldBack =
      isUndrained && placement && lastStatus(record, workload)?.outdated && !lastStatus(record, workload)?.deferral;
    if (!isReverted && (!wasHeldBack || planned?.action === "replace")) return planned ?? [];
    const action = actionFromReport(record, after, workload);
    if (!action) return planned && !["create", "replace", "remove"].includes(planned.action) ? planned : [];
    if (planned?.action === action) return planned;
    const cause = isReverted ? "the device has reverted it" : "the drain has held back its update";
    return { workload, deployment, action, fields: [], changes: [], cause };
  });
}
