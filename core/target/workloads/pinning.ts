import { type Catalog, findRevision } from "../../catalog/catalog.ts";
import type { Device } from "../../catalog/device.ts";
import { matchingRevisions } from "../../catalog/matching.ts";
import { hasAdmitted, isActive } from "../../catalog/rollout-state.ts";
import type { Target } from "../target.ts";

/**
 * Returns the deployments whose workloads must not change on this device yet, because a rollout has not admitted it.
 * Each maps to the name of the deployment that is being rolled out.
 */
export function pinnedDeployments(device: Device, catalog: Catalog, current: Target): Map<string, string> {
  const pinned = new Map<string, string>();
  if (device.phase !== "active") return pinned;
  for (const [name, rollout] of Object.entries(catalog.rollouts)) {
    if (!isActive(rollout) || hasAdmitted(rollout, device.name)) continue;
    const revision = findRevision(catalog, name);
    const affectsDevice =
      current.placements.some(({ deployment }) => deployment === name) ||
      (revision && matchingRevisions(device, [revision]).length > 0);
    if (affectsDevice) for (const deployment of [name, ...rollout.replaces]) pinned.set(deployment, name);
  }
  return pinned;
}
