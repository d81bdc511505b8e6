import type { GitCommit } from "../catalog/change-note.ts";

export function describeCommit({ commit, dirty }: GitCommit): string {
  return `commit ${commit.slice(0, 12)}${dirty ? " (dirty)" : ""}`;
}

/** Labels for the rollout stages whose names are not self-explanatory. */
export const stageWords: Record<string, string> = {
  away: "offline, draining or blocked",
  unreachable: "offline since its update",
  silent: "not counted (draining, stopped, moved or excused)",
};
