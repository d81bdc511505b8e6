import type { Replies } from "../../core/api.ts";
import { compareText } from "../../core/records.ts";
import { table } from "../../core/table.ts";
import type { Action } from "../../core/target/diff.ts";
import { plural } from "../../core/text.ts";
import { type OutputFormat, printValue } from "./print.ts";

const deviceVerbs: Record<string, string> = {
  declare: "apply",
  retire: "delete",
  forget: "delete",
  drain: "drain",
  undrain: "undrain",
};

export function printPlan(format: OutputFormat, plan: Replies["query/plan"], warnings: readonly string[]): void {
  const actions = plan.items
    .toSorted((a, b) => compareText(a.device, b.device))
    .flatMap(({ device, moves }) => moves.map((move) => ({ device, ...move })));
  const documents = [
    ...plan.deployments.map(({ name, before, after }) => {
      return { kind: "Deployment", name, action: before ? (after ? "edit" : "delete") : "create" };
    }),
    ...(plan.secret ? [{ kind: "Secret", name: plan.secret.name, action: plan.secret.type }] : []),
    ...plan.devices.map(({ name, type }) => ({ kind: "Device", name, action: deviceVerbs[type] ?? "edit" })),
  ];

  printValue(format, { actions, documents, warnings }, () => {
    const stored = documents.map(({ action, kind, name }) => `would ${action} ${kind.toLowerCase()} ${name}`);
    if (actions.length === 0)
      return [...stored, stored.length > 0 ? "no container would move" : "nothing would change"];
    const rows = actions.map(({ device, workload, action, fields }) => [device, workload, action, fields.join(", ")]);
    const counts = (["create", "replace", "update", "remove", "stop", "start", "restart"] satisfies Action[])
      .map((kind) => [actions.filter(({ action }) => action === kind).length, kind] as const)
      .flatMap(([count, kind]) => (count > 0 ? `${count} to ${kind}${kind === "update" ? " in place" : ""}` : []));
    const devices = plural(new Set(actions.map(({ device }) => device)).size, "device");
    return [
      ...stored,
      "",
      ...table(["DEVICE", "WORKLOAD", "ACTION", "FIELDS"], rows),
      "",
      `${counts.join(", ")}, on ${devices}`,
    ];
  });
}
