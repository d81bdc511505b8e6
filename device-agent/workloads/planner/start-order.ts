import type { DependencyCondition } from "../../../core/documents/workload/policies.ts";
import type { WorkloadSettings } from "../../../core/protocol/workload-spec.ts";
import type { Claims } from "../container.ts";
import { asSupported, clash } from "../desired.ts";
import type { PlanInput, WorkloadSnapshot } from "./types.ts";

const goals = { running: "run", healthy: "be healthy", succeeded: "succeed", failed: "fail" };

function meets(
  { desired, status }: WorkloadSnapshot,
  condition: DependencyCondition,
  startedIsEnough: boolean,
): boolean {
  if (!status || status.hash !== desired?.hash || status.lacks) return false;
  // Without a check, running is all the health that there is.
  if (condition === "healthy") return status.state === "running" && (status.health ?? "healthy") === "healthy";
  const hasEnded = status.state === "succeeded" || status.state === "failed";
  return status.state === condition || (condition === "running" && startedIsEnough && hasEnded);
}

/** Says what a start has to wait for, if anything. */
export function unmetDependency(
  { dependsOn = {}, startedIsEnough = false }: WorkloadSettings,
  peers: readonly WorkloadSnapshot[],
): string | undefined {
  for (const [name, condition] of Object.entries(dependsOn)) {
    const peer = peers.find((candidate) => candidate.name === name);
    if (name.includes("/")) return `waiting for ${name} to ${goals[condition]}`;
    if (!peer?.desired) return `waiting for ${name}, which no deployment puts on this device`;
    if (meets(peer, condition, startedIsEnough)) continue;
    // These do not change by themselves, so the wait may be for a person.
    const standstill = { stopped: "is stopped", failed: "has failed", succeeded: "has succeeded" }[
      peer.status?.state as string
    ];
    return `waiting for ${name} to ${goals[condition]}${standstill ? `, but it ${standstill}` : ""}`;
  }
  return undefined;
}

/** Another workload whose old container has the name or a port that is needed, and is going to give it up. */
export function findClaimOwner(claims: Claims, input: PlanInput): WorkloadSnapshot | undefined {
  return input.peers.find(({ name, desired, reserved }) => {
    const departing = !desired || (asSupported(desired) !== undefined && desired.hash !== reserved?.hash);
    return name !== input.name && reserved !== undefined && departing && clash(claims, reserved);
  });
}

/** True if another workload could be created but for what this container holds. */
export function blocksAnotherWorkload(held: Claims, input: PlanInput): boolean {
  return input.peers.some(({ name, desired, reserved, awaitsImage }) => {
    const spec = asSupported(desired);
    if (!spec || name === input.name) return false;
    return !awaitsImage && reserved?.hash !== spec.hash && clash(spec.claims, held);
  });
}
