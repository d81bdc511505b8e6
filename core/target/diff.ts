import { type FieldChange, fieldChanges } from "../explain/field-changes.ts";
import { compareText, memoised } from "../records.ts";
import type { Resolved } from "./resolve.ts";
import { byName, type Placement, type Target } from "./target.ts";

export type Action = "create" | "replace" | "update" | "remove" | "stop" | "start" | "restart";

/** What happens to one workload. `replace` restarts its container and `update` does not. */
export type Move = { workload: string; deployment: string; action: Action; fields: string[] };

/** No field is deeper than `env.NAME`, under which a secret has its name and version. */
export function changesBetween(a: Resolved, b: Resolved): FieldChange[] {
  return fieldChanges({ ...a.inputs, ...a.settings }, { ...b.inputs, ...b.settings }, 2);
}

/** Most devices of a fleet go from and to the same. */
const fieldsBetween = memoised((a: Resolved) =>
  memoised((b: Resolved) => changesBetween(a, b).map(({ field }) => field)),
);

function commandOf({ order: before }: Placement, { order: after }: Placement): Action | undefined {
  if (after?.stopped) return before?.stopped ? undefined : "stop";
  if (!after?.action || after.action.id === before?.action?.id) return undefined;
  return after.action.kind === "start" ? "start" : "restart";
}

function moveOf(before: Placement | undefined, after: Placement): Move | undefined {
  const { name: workload, deployment, resolved: b } = after;
  if (!before) return { workload, deployment, action: "create", fields: [] };
  const a = before.resolved;
  if (a.hash === b.hash && a.settingsHash === b.settingsHash) {
    const action = commandOf(before, after);
    return action && { workload, deployment, action, fields: [] };
  }
  return { workload, deployment, action: a.hash === b.hash ? "update" : "replace", fields: fieldsBetween(a)(b) };
}

export function diff(before: Target, after: Target): Move[] {
  const left = byName(before.placements);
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
