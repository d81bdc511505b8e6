import type { Device } from "../model/device.ts";
import { type Catalog, matchingListings } from "../target/catalog.ts";
import type { Target } from "../target/target.ts";
import { admits, holds } from "./rollout.ts";

/** The deployments whose workloads must stay as they are on this device, each with the rollout that says so. */
export function heldDeployments(device: Device, { listings, rollouts }: Catalog, running: Target): Map<string, string> {
  const held = new Map<string, string>();
  if (device.life !== "active") return held;
  for (const [name, rollout] of Object.entries(rollouts)) {
    if (!holds(rollout) || admits(rollout, device.name)) continue;
    const own = listings.find(({ deployment }) => deployment.name === name);
    const concerns =
      running.placements.some(({ deployment }) => deployment === name) ||
      (own && matchingListings(device, [own]).length > 0);
    if (concerns) for (const deployment of [name, ...rollout.replaces]) held.set(deployment, name);
  }
  return held;
}
