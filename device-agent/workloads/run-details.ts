import type { Container } from "./container.ts";
import type { WorkloadSpec } from "./desired.ts";
import type { WorkerStatus } from "./planner/types.ts";

export type RunDetails = Pick<WorkerStatus, "runningImage" | "startedAt" | "exitedAt">;

/** Until podman has answered, a worker cannot tell a missing container from one that is running. */
export function isInspected({ state, runningImage }: WorkerStatus): boolean {
  return state !== "pending" && runningImage !== undefined;
}

/**
 * Returns the fields of a status that say what is running, whatever the planner is doing about it. `containers` has the
 * workload's current container first. If it `hasCrashed`, its run has ended since the inspection.
 */
export function describeRuns(
  containers: readonly Container[],
  hasCrashed: boolean,
  { hash, outdated }: WorkerStatus,
  spec: WorkloadSpec | undefined,
): RunDetails {
  const [current] = containers;
  const running = containers.slice(hasCrashed ? 1 : 0).find(({ state }) => state === "running" || state === "stopping");
  // A container of release 0.1.0 has only the image name that podman expanded, so the spec's spelling is preferred.
  const image = spec && spec.hash === running?.hash ? spec.images[0] : running?.image;
  // The exit of an old container says nothing about the inputs that the status describes.
  const exitedAt = current?.hash === hash || outdated ? current?.finishedAt : undefined;
  return { runningImage: image ?? null, startedAt: running?.startedAt, exitedAt: exitedAt || undefined };
}
