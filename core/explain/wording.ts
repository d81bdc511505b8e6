import { plural } from "../util/text.ts";
import type { LastRestart } from "./why.ts";

export function describeRestart(restart: LastRestart): string {
  if (restart.cause === "stop") return restart.reason;
  if (restart.cause === "exit") return `${restart.reason}; ${plural(restart.restarts, "restart")} so far`;
  const { action, fields, change, by } = restart;
  const cause = change === null ? "as the device's own facts changed" : `in change ${change} by ${by}`;
  return `${action}${fields.length > 0 ? ` for ${fields.join(", ")}` : ""}, ${cause}`;
}

/** For the stages of a rollout whose names do not speak for themselves. */
export const stageWords: Record<string, string> = { away: "offline", silent: "giving no evidence" };
