import type { GitCommit } from "../catalog/change-note.ts";
import type { RolloutSubject } from "../catalog/rollout-state.ts";

export function describeCommit({ commit, dirty }: GitCommit): string {
  return `commit ${commit.slice(0, 12)}${dirty ? " (dirty)" : ""}`;
}

/** The control plane of release 0.1.0 sends no `kind`, and has only rollouts of releases. */
export function rolloutTitle({ deployment, kind, secret }: Partial<RolloutSubject>): string {
  if (kind === "rotation") return `rollout of the secret ${secret} to ${deployment}`;
  return kind === "devices" ? `rollout of Device documents to ${deployment}` : `rollout of ${deployment}`;
}

/** Labels for the rollout stages whose names are not self-explanatory. */
export const stageWords: Record<string, string> = {
  away: "offline",
  unreachable: "offline since its update",
  silent: "not counted (draining, stopped or excused)",
};
