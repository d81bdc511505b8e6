import type { HostPorts } from "../../core/model/ports.ts";

export type RestartPolicy = { name: "no" | "always" | "unless-stopped" } | { name: "on-failure"; limit?: number };

/** What no two containers can have at once. */
export type Claims = { name: string; ports: readonly HostPorts[] };

/** What podman says of one container. Times are in milliseconds, and 0 for never. */
export type Container = Claims & {
  id: string;
  workload: string;
  hash: string;
  /** `dying` has exited, and podman has yet to apply its restart policy. `ready` is set up but not started. */
  state: "created" | "ready" | "running" | "stopping" | "dying" | "exited" | "removing";
  policy: RestartPolicy;
  startedAt: number;
  finishedAt: number;
  exitCode: number;
  outOfMemory: boolean;
  /** Podman's own restarts since the last `start` or `init`. */
  restartCount: number;
  /** Undefined where podman neither records it nor has the events that would tell. */
  stoppedByUser: boolean | undefined;
  digest: string | undefined;
};

export function policyWouldRestart({ policy, exitCode, restartCount }: Container): boolean {
  if (policy.name !== "on-failure") return policy.name !== "no";
  return exitCode !== 0 && restartCount < (policy.limit ?? Number.POSITIVE_INFINITY);
}
