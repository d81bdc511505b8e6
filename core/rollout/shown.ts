import type { RolloutState } from "../catalog/rollout-state.ts";

export function hasEnded(state: RolloutState): boolean {
  return state === "completed" || state === "rolled-back";
}

/** Takes one deployment's rollouts in the API's order. Returns those that have not ended, or else the latest one. */
export function rolloutsToShow<T extends { state: RolloutState }>(rollouts: readonly T[]): T[] {
  return rollouts.filter(({ state }, i) => i === 0 || !hasEnded(state));
}
