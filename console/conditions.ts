import type { DeviceSummary } from "../core/views/device-view.ts";

/** Worst first. Each has a mark and a word as well as a colour. */
export const marks = { failing: "✕", offline: "?", changing: "↻", draining: "↓", stopped: "■", healthy: "✓" };
export type Condition = keyof typeof marks;
export const conditions = Object.keys(marks) as Condition[];

export function conditionOf(
  device: Pick<DeviceSummary, "online" | "problems" | "drain" | "inSync" | "workloads">,
): Condition {
  const has = (wanted: Condition): boolean => device.workloads.some(({ condition }) => condition === wanted);
  if (!device.online) return "offline";
  if (has("failing") || device.problems.length > 0) return "failing";
  if (device.drain) return "draining";
  if (has("changing") || !device.inSync) return "changing";
  return has("stopped") ? "stopped" : "healthy";
}

const ofWord: Record<string, Condition> = {
  ...{
    done: "healthy",
    completed: "healthy",
    healthy: "healthy",
    offline: "offline",
    away: "offline",
    silent: "offline",
  },
  ...{ failed: "failing", blocked: "failing", "rolled-back": "failing", aborted: "failing", draining: "draining" },
  ...{ stopped: "stopped", paused: "stopped", superseded: "stopped", unfinished: "offline", waiting: "stopped" },
};

/** For a verdict, an outcome, or a rollout's state or stage. */
export const conditionFor = (word: string): Condition => ofWord[word] ?? "changing";

/** The reason that matters most, for a device that is not well. */
export function troubleOf({ online, enrolled, problems, workloads }: DeviceSummary): string | undefined {
  if (!online) return enrolled ? undefined : "not enrolled";
  const failing = workloads.find(({ condition }) => condition === "failing");
  return problems[0] ?? (failing && `${failing.workload}: ${failing.reason || failing.state}`);
}
