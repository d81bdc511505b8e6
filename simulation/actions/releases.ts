import type { ChangeRequest } from "../../core/change/change-request.ts";
import type { Workload } from "../../core/documents/workload/workload.ts";
import type { Random } from "../random.ts";
import { secretName } from "./change-requests.ts";

export const releaseDeployment = "app";
export const releaseWorkload = "app-1";

/** The programs that a release can contain, with their relative weights. Only `service` is good. */
export const releaseKinds = { service: 5, crash: 1, latecrash: 1.5, sick: 1, linkcut: 2.5, missing: 0.5 };

/** A rollout policy in numbers, so that the oracles need none of the product's parsing. Waves are cumulative counts. */
export type Policy = {
  waves: number[];
  soakMs: number;
  lostAfterMs: number;
  confirmWithinMs: number | undefined;
  onFailure: "pause" | "rollback";
};

/** Every bad program shows its defect within the shortest of these soaks. No rollout could catch one that did not. */
export function randomPolicy(random: Random): Policy {
  return {
    waves: random.pick([[1], [1], [1, 2]]),
    soakMs: random.pick([45_000, 70_000]),
    lostAfterMs: random.pick([120_000, 180_000]),
    confirmWithinMs: random.chance(0.5) ? 180_000 : undefined,
    onFailure: random.pick(["pause", "rollback", "rollback"] as const),
  };
}

const toDuration = (ms: number): string => `${ms / 1000}s`;

/** Each release has its own tag, so an image identifies its release. */
export function applyRelease(kind: keyof typeof releaseKinds, tag: number, policy: Policy): ChangeRequest {
  const { waves, soakMs, lostAfterMs, confirmWithinMs, onFailure } = policy;
  const workload: Workload = {
    image: `registry.invalid/${kind}:${tag}`,
    stopTimeout: "3s",
    env: { SITE: "${{ properties.site }}", KEY: { secret: secretName } },
  };
  if (kind === "sick") workload.healthcheck = { command: ["check"], interval: "15s", retries: 2 };
  const rollout = {
    ...{ waves, onFailure, soak: toDuration(soakMs), lostAfter: toDuration(lostAfterMs), deadline: "6m" },
    ...(confirmWithinMs && { confirmWithin: toDuration(confirmWithinMs) }),
  };
  const workloads = { [releaseWorkload]: workload };
  return {
    type: "apply",
    documents: [
      { apiVersion: "drover/v1", kind: "Deployment", name: releaseDeployment, all: true, rollout, workloads },
    ],
  };
}
