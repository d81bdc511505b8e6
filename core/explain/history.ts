import type { DeploymentRevision } from "../catalog/catalog.ts";
import type { Change } from "../catalog/change.ts";
import type { DeviceEdit } from "../catalog/device-edit.ts";
import { describeFieldChange, fieldChanges } from "../util/field-changes.ts";

export type HistoryAction = {
  kind: "Deployment" | "Device" | "Secret" | "DrainRule";
  name: string;
  action: string;
  diff: string[];
};
export type HistoryEntry = { change: number; at: string; by: string; acts: HistoryAction[] };

const longestDiff = 100;

function diffOf(before: unknown, after: unknown): string[] {
  const lines = fieldChanges(before, after).map(describeFieldChange);
  return lines.length > longestDiff
    ? [...lines.slice(0, longestDiff), `and ${lines.length - longestDiff} more`]
    : lines;
}

const verbs: Partial<Record<DeviceEdit["type"], string>> = {
  declare: "apply",
  retire: "delete",
  forget: "forget",
  enroll: "enrol",
};

function actionOf(edit: DeviceEdit): string {
  if (edit.type === "command") return `${edit.command === "pull" ? "restart --pull" : edit.command} ${edit.workload}`;
  const force = (edit.type === "drain" || edit.type === "retire") && edit.force;
  return (verbs[edit.type] ?? edit.type) + (force ? `, by force after ${force.afterMs / 1000} s` : "");
}

/** `listings` holds the revisions that the change names. */
export function historyEntry(change: Change, revisions: ReadonlyMap<string, DeploymentRevision>): HistoryEntry {
  const content = (source = ""): unknown => {
    const { apiVersion: _, kind: __, name: ___, ...fields } = revisions.get(source)?.deployment ?? {};
    return fields;
  };
  const acts: HistoryAction[] = [
    ...change.deployments.map(({ name, before, after }): HistoryAction => {
      const action = before ? (after ? "edit" : "delete") : "create";
      return { kind: "Deployment", name, action, diff: after ? diffOf(content(before), content(after)) : [] };
    }),
    ...change.devices.map(
      (edit): HistoryAction => ({ kind: "Device", name: edit.name, action: actionOf(edit), diff: edit.diff ?? [] }),
    ),
    ...(change.secret
      ? [{ kind: "Secret" as const, name: change.secret.name, action: change.secret.type, diff: [] }]
      : []),
    ...(change.rules ?? []).map(
      ({ name, type }): HistoryAction => ({ kind: "DrainRule", name, action: type, diff: [] }),
    ),
    ...(change.rollouts ?? []).map(({ name, event, detail }): HistoryAction => {
      const action = event === "rolled-back" ? "roll back" : `rollout ${event === "running" ? "resumed" : event}`;
      return { kind: "Deployment", name, action, diff: detail ? [detail] : [] };
    }),
    ...(change.force?.deployments ?? []).map(
      (name): HistoryAction => ({ kind: "Deployment", name, action: "override locks", diff: [] }),
    ),
  ];
  return { change: change.number, at: new Date(change.at).toISOString(), by: change.by, acts };
}
