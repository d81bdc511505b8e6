import { type FieldChange, fieldChanges } from "../explain/field-changes.ts";
import type { Resolved } from "./resolve.ts";
import type { Placement, Target } from "./target.ts";

export type Action = "create" | "replace" | "update" | "remove" | "stop" | "start" | "restart";

/** What happens to one workload. `replace` restarts its container and `update` does not. */
export type Move = { workload: string; deployment: string; action: Action; fields: string[] };

/** No field is deeper than `env.NAME`, under which a secret has its name and version. */
export function changesBetween(a: Resolved, b: Resolved): FieldChange[] {
  return fieldChanges({ ...a.inputs, ...a.settings }, { ...b.inputs, ...b.settings }, 2);
}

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
  const fields = changesBetween(a, b).map(({ field }) => field);
  return { workload, deployment, action: a.hash === b.hash ? "update" : "replace", fields };
}

/** In order of workload name, as both targets are. */
export function diff({ placements: before }: Target, { placements: after }: Target): Move[] {
  const moves: Move[] = [];
  for (let i = 0, j = 0; i < before.length || j < after.length; ) {
    const old = before[i];
    const next = after[j];
    if (old && (!next || old.name < next.name)) {
      moves.push({ workload: old.name, deployment: old.deployment, action: "remove", fields: [] });
      i++;
    } else if (next) {
      const move = moveOf(old?.name === next.name ? before[i++] : undefined, next);
      if (move) moves.push(move);
      j++;
    }
  }
  return moves;
}
