import { type FieldChange, fieldChanges } from "../explain/field-changes.ts";
import { compareText } from "../records.ts";
import type { Placement, Target } from "./target.ts";

export type Action = "create" | "replace" | "update" | "remove" | "stop" | "start" | "restart";

/** What happens to one workload. `replace` restarts its container and `update` does not. */
export type Move = { workload: string; deployment: string; action: Action; fields: string[] };

/** No field is deeper than `env.NAME`, under which a secret has its name and version. */
export function changesBetween({ resolved: a }: Placement, { resolved: b }: Placement): FieldChange[] {
  return fieldChanges({ ...a.inputs, ...a.settings }, { ...b.inputs, ...b.settings }, 2);
}

function commandOf({ order: before }: Placement, { order: after }: Placement): Action | undefined {
  if (after?.stopped) return before?.stopped ? undefined : "stop";
  if (!after?.action || after.action.id === before?.action?.id) return undefined;
  return after.action.kind === "start" ? "start" : "restart";
}

function moveOf(before: Placement | undefined, after: Placement): Move | undefined {
  const subject = { workload: after.name, deployment: after.deployment };
  if (!before) return { ...subject, action: "create", fields: [] };
  const [a, b] = [before.resolved, after.resolved];
  if (a.hash === b.hash && a.settingsHash === b.settingsHash) {
    const action = commandOf(before, after);
    return action && { ...subject, action, fields: [] };
  }
  const fields = changesBetween(before, after).map(({ field }) => field);
  return { ...subject, action: a.hash === b.hash ? "update" : "replace", fields };
}

export function diff(before: Target, after: Target): Move[] {
  const left = new Map(before.placements.map((placement) => [placement.name, placement]));
  const moves: Move[] = [];
  for (const placement of after.placements) {
    const move = moveOf(left.get(placement.name), placement);
    if (move) moves.push(move);
    left.delete(placement.name);
  }
  for (const { name, deployment } of left.values())
    moves.push({ workload: name, deployment, action: "remove", fields: [] });
  return moves.sort((a, b) => compareText(a.workload, b.workload));
}
