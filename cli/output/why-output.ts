import type { ExplainedConstraint } from "../../core/explain/terms.ts";
import type { Candidate, LastRestart, Why } from "../../core/explain/why.ts";
import { indent, table } from "../../core/table.ts";
import { plural, someOf } from "../../core/text.ts";

function constraintLines(title: string, explained: ExplainedConstraint | undefined): string[] {
  if (!explained) return [];
  const rows = explained.terms.map(({ term, property, value, result }) => {
    return [
      String(result),
      term,
      value === null ? `${property} is not set` : `${property} is ${JSON.stringify(value)}`,
    ];
  });
  return [`${title} ${explained.constraint}: ${explained.result}`, ...indent(table([], rows))];
}

function candidateLines({ deployment, priority, outcome, by, where, devices, accepts }: Candidate): string[] {
  const selector = where
    ? constraintLines("where", where)
    : [devices ? `devices: ${someOf(devices, 10) || "none"}` : "all devices"];
  return [
    `${deployment} (priority ${priority}): ${outcome}${by ? ` by ${by}` : ""}`,
    ...indent([...selector, ...constraintLines("the device accepts", accepts)]),
  ];
}

function restartLine(restart: LastRestart): string {
  if (restart.cause === "stop") return `${restart.at}: ${restart.reason}`;
  if (restart.cause === "exit")
    return `${restart.at}: ${restart.reason}; ${plural(restart.restarts, "restart")} so far`;
  const { at, action, fields, change, by } = restart;
  const cause = change === null ? "as the device's own facts changed" : `in change ${change} by ${by}`;
  return `${at}: ${action}${fields.length > 0 ? ` for ${fields.join(", ")}` : ""}, ${cause}`;
}

export function whyLines({
  device,
  workload,
  state,
  reason,
  online,
  candidates,
  waitingFor,
  lastRestart,
}: Why): string[] {
  return [
    `${workload} on ${device} is ${state}${reason && `: ${reason}`}${online ? "" : " (the device is offline; this is the last word from it)"}`,
    ...waitingFor.filter((text) => text !== reason).map((text) => `It waits for ${text}`),
    "",
    ...(candidates.length > 0 ? candidates.flatMap(candidateLines) : [`No deployment has a workload ${workload}.`]),
    ...(lastRestart ? ["", `Last moved ${restartLine(lastRestart)}`] : []),
  ];
}
