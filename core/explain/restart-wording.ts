import { plural } from "../util/text.ts";
import type { LastRestart } from "./why.ts";

export function describeRestart(restart: LastRestart): string {
  if (restart.cause === "stop") return restart.reason;
  if (restart.cause === "exit") return `${restart.reason}; ${plural(restart.restarts, "restart")} so far`;
  const { action, fields, change, by } = restart;
  const cause = change === null ? "because the device reported new facts" : `in change ${change} by ${by}`;
  return `${action}${fields.length > 0 ? ` for ${fields.join(", ")}` : ""}, ${cause}`;
}
