import type { Condition } from "../../core/model/policies.ts";
import type { Settings } from "../../core/target/spec.ts";
import type { Claims } from "./container.ts";
import { clash, specOf } from "./desired.ts";
import type { Peer, Situation } from "./situation.ts";

const goals = { running: "run", healthy: "be healthy", succeeded: "succeed", failed: "fail" };

function meets({ desired, status }: Peer, condition: Condition, startedIsEnough: boolean): boolean {
  if (!status || status.hash !== desired?.hash || status.lacks) return false;
  // Without a check, running is all the health that there is.
  if (condition === "healthy") return status.state === "running" && (status.health ?? "healthy") === "healthy";
  const hasEnded = status.state === "succeeded" || status.state === "failed";
  return status.state === condition || (condition === "running" && startedIsEnough && hasEnded);
}

/** Says what a start has to wait for, if anything. */
export function unmetDependency(
  { dependsOn = {}, startedIsEnough = false }: Settings,
  peers: readonly Peer[],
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
export function departingHolder(claims: Claims, situation: Situation): Peer | undefined {
  return situation.peers.find(({ name, desired, holds }) => {
    const departing = !desired || (specOf(desired) !== undefined && desired.hash !== holds?.hash);
    return name !== situation.name && holds !== undefined && departing && clash(claims, holds);
  });
}

/** True if another workload could be created but for what this container holds. */
export function isInTheWay(held: Claims, situation: Situation): boolean {
  return situation.peers.some(({ name, desired, holds, awaitsImage }) => {
    const spec = specOf(desired);
    if (!spec || name === situation.name) return false;
    return !awaitsImage && holds?.hash !== spec.hash && clash(spec.claims, held);
  });
}
