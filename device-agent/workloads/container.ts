import type { HostPorts } from "../../core/documents/workload/ports.ts";

export type RestartPolicy = { name: "no" | "always" | "unless-stopped" } | { name: "on-failure"; limit?: number };

/** What no two containers can have at once. */
export type Claims = { name: string; ports: readonly HostPorts[] };

/**
 * What podman says of one container, or of all the containers of a kube workload taken as one.
 * Times are in milliseconds, and 0 for never.
 */
export type Container = Claims & {
  id: string;
  /** The ids of the containers that it stands for, and of their pods. */
  members: readonly string[];
  pods: readonly string[];
  workload: string;
  hash: string;
  /**
   * `dying` has exited, and podman has yet to apply its restart policy. `ready` is set up but not started.
   * `broken` is half removed, or lost to podman, and can only be removed.
   */
  state: "created" | "ready" | "running" | "stopping" | "dying" | "exited" | "broken";
  policy: RestartPolicy;
  createdAt: number;
  startedAt: number;
  finishedAt: number;
  exitCode: number;
  outOfMemory: boolean;
  /** Podman's own restarts since the last `start` or `init`. */
  restartCount: number;
  stoppedByUser: boolean;
  /** Podman itself says so, where `stoppedByUser` may have been inferred. */
  stopRecorded: boolean;
  /** It has been set up to run since the device booted, whatever the clock says. */
  ranThisBoot: boolean;
  /** It has its lock file. */
  locked: boolean;
  imageIds: readonly string[];
  digest: string | undefined;
};

/** The exit codes for SIGKILL and SIGTERM. */
export const signalExitCodes = [137, 143];

export function policyWouldRestart({ policy, exitCode, restartCount }: Container): boolean {
  if (policy.name !== "on-failure") return policy.name !== "no";
  return exitCode !== 0 && restartCount < (policy.limit ?? Number.POSITIVE_INFINITY);
}

export function hasRestartsLeft({ policy }: Container, restarts: number): boolean {
  return policy.name === "on-failure" ? restarts < (policy.limit ?? Number.POSITIVE_INFINITY) : policy.name !== "no";
}

export function isAlive(container: Container | undefined): boolean {
  return container?.state === "running" || container?.state === "stopping" || container?.state === "dying";
}

/** Differs for each start. */
export function runId({ id, startedAt }: Container): string {
  return `${id.slice(0, 12)}@${startedAt}`;
}

/** Ends the name of a container that is handing over to its successor. */
export const outgoingSuffix = ".outgoing";

export function isHandingOver({ name, state }: Container): boolean {
  return name.endsWith(outgoingSuffix) && state === "running";
}

/** The workload's own container first, and then any others that carry its labels. */
export function rankContainers(
  containers: readonly Container[],
  hash: string | undefined,
  known: string | undefined,
): Container[] {
  const rank = (container: Container): number =>
    Number(container.hash === hash) * 4 + Number(isHandingOver(container)) * 2 + Number(container.id === known);
  return containers.toSorted((a, b) => rank(b) - rank(a));
}
