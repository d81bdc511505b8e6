import * as z from "zod";

const Tracked = z.object({
  /**
   * - `due`: to be started.
   * - `up`: running, or in the hands of podman's restart policy.
   * - `holding`, `held`: being taken out of a crash loop, and waiting out its back-off.
   * - `stopped`: by a person.
   * - `ended`: by itself, and its policy does not restart it.
   */
  phase: z.enum(["due", "up", "holding", "held", "stopped", "ended"]),
  since: z.number(),
  container: z.string(),
  hash: z.string(),
  boot: z.string(),
  /** As podman last gave them, to tell a new run from one that is known. */
  startedAt: z.number(),
  restartCount: z.number(),
  /** Exits in a row with no long run between them. */
  crashes: z.number(),
  /** All restarts since it was last started afresh, which podman forgets at each back-off. */
  restarts: z.number(),
  /** `reboot` for a run that was cut off. */
  exit: z.union([z.number(), z.literal("reboot")]).optional(),
});
export type Tracked = z.infer<typeof Tracked>;
export type Exit = Tracked["exit"];

/** What the agent knows of a workload and podman does not. It is stored, so it outlasts the agent. */
export const Memory = z.discriminatedUnion("phase", [
  Tracked,
  z.object({ phase: z.literal("removing"), container: z.string(), keepStopped: z.boolean() }),
  /** A stopped container has been removed, and its replacement must not start. */
  z.object({ phase: z.literal("replacing-stopped") }),
  /** A job has ended, and someone has removed its container. */
  z.object({ phase: z.literal("cleared"), hash: z.string(), exit: Tracked.shape.exit }),
]);
export type Memory = z.infer<typeof Memory>;

export function isTracked(memory: Memory | undefined): memory is Tracked {
  return memory !== undefined && "boot" in memory;
}

/** A clock that is set back must not stretch a wait. */
export function elapsed(since: number, now: number): number {
  return Math.abs(now - since);
}

/** As for Docker, a run this long ends a crash loop. */
export const longRunMs = 10_000;
