import type { Settings } from "../../core/target/spec.ts";
import type { Claims } from "./container.ts";
import { clash, specOf } from "./desired.ts";
import type { Neighbour } from "./situation.ts";

/** Says what a start has to wait for, if anything. */
export function unmetDependency({ dependsOn = {} }: Settings, neighbours: readonly Neighbour[]): string | undefined {
  for (const [name, condition] of Object.entries(dependsOn)) {
    const { desired, status } = neighbours.find((neighbour) => neighbour.name === name) ?? {};
    if (!desired) return `waiting for ${name}, which no deployment puts on this device`;
    if (status?.hash !== desired.hash || status.lacks || status.state !== condition) {
      return `waiting for ${name} to ${{ running: "run", succeeded: "succeed", failed: "fail" }[condition]}`;
    }
  }
  return undefined;
}

/** A neighbour whose old container has the name or a port that is needed, and is going to give it up. */
export function departingHolder(claims: Claims, neighbours: readonly Neighbour[]): Neighbour | undefined {
  return neighbours.find(({ desired, holds }) => {
    const departing = !desired || (specOf(desired) !== undefined && desired.hash !== holds?.hash);
    return holds !== undefined && departing && clash(claims, holds);
  });
}

/** True if a neighbour could be created but for what this container holds. */
export function isInTheWay(held: Claims, neighbours: readonly Neighbour[]): boolean {
  return neighbours.some(({ desired, holds, imageReady }) => {
    const spec = specOf(desired);
    return spec !== undefined && imageReady && holds?.hash !== spec.hash && clash(spec.claims, held);
  });
}
