import * as z from "zod";

/** An exit code, or what ended the run: a reboot, a failed health check, a forced drain, or removal by hand. */
const Exit = z.union([z.number(), z.enum(["reboot", "unhealthy", "drain", "removed"])]).optional();
export type Exit = z.infer<typeof Exit>;

const Runs = z.object({
  /** When the phase began. */
  since: z.number(),
  container: z.string(),
  hash: z.string(),
  boot: z.string(),
  /** As podman last gave them, to tell a new run from one that is known. */
  startedAt: z.number(),
  restartCount: z.number(),
  /** Of the last exit that has been dealt with. */
  finishedAt: z.number().optional(),
  /** Exits in a row with no long run between them. */
  crashes: z.number(),
  /** All restarts since it was last started afresh, which podman forgets at each back-off. */
  restarts: z.number(),
  exit: Exit,
  /** The `startedAt` of the last run that passed its health check. */
  healthyRun: z.number().optional(),
});

/**
 * - `due`: to be started, once nothing speaks against it.
 * - `up`: running, or in the hands of podman's restart policy.
 * - `holding`, `held`: being taken out of a crash loop, and waiting out its back-off.
 * - `stopped`: by a person, on the device.
 * - `ended`: and its policy does not restart it.
 */
const Phase = z.enum(["pendingStart", "running", "enteringBackoff", "backoff", "stopped", "completed"]);
export type Phase = z.infer<typeof Phase>;

const Settled = Runs.extend({ phase: Phase });
/** The agent is stopping it, and `next` is its phase once it is down. */
const Halting = Runs.extend({ phase: z.literal("stopping"), next: Phase });
export type TrackedCheckpoint = z.infer<typeof Settled> | z.infer<typeof Halting>;

/** What the agent knows of a workload and podman does not. It is stored, so it outlasts the agent. */
export const WorkloadCheckpoint = z.discriminatedUnion("phase", [
  Settled,
  Halting,
  z.object({ phase: z.literal("removing"), container: z.string(), keepStopped: z.boolean() }),
  /** A stopped container has been removed, and its replacement must not start. */
  z.object({ phase: z.literal("replacingStopped") }),
  /** A job has ended, and someone has removed its container. */
  z.object({ phase: z.literal("completedAndRemoved"), hash: z.string(), exit: Exit }),
]);
export type WorkloadCheckpoint = z.infer<typeof WorkloadCheckpoint>;

export function isTracked(checkpoint: WorkloadCheckpoint | undefined): checkpoint is TrackedCheckpoint {
  return checkpoint !== undefined && "boot" in checkpoint;
}

export function enterPhase(checkpoint: TrackedCheckpoint, phase: Phase, now: number): TrackedCheckpoint {
  if (checkpoint.phase === phase) return checkpoint;
  const { next: _, ...runs } = { next: undefined, ...checkpoint };
  return { ...runs, phase, since: now };
}

/** With its past failures forgotten, as after a start by hand. */
export function resetCounters(checkpoint: TrackedCheckpoint): TrackedCheckpoint {
  return { ...checkpoint, crashes: 0, restarts: 0, exit: undefined };
}

/** In place of the boot id, once the device has begun to shut down. */
export const shutdown = "shutdown";

/** A clock that is set back must not stretch a wait. */
export function elapsed(since: number, now: number): number {
  return Math.abs(now - since);
}

/** As for Docker, a run this long ends a crash loop. */
export const longRunMs = 10_000;
