/**
 * Detects machines that share one identity, as after a disk was cloned. Each time that one of them connects, the broker
 * disconnects the other.
 *
 * The identity is bound to the machine that connected last, because one change of machine is probably a hardware
 * repair. If the previous machine comes back soon afterwards, both exist. The previous one then gets the identity back,
 * and the other is marked as a clone and told to stay away.
 */

import * as z from "zod";

export const MachineBinding = z.object({
  machine: z.string(),
  /** When that machine last connected. */
  lastSeenAt: z.number(),
  /** The machine that the identity was bound to before, and until when. */
  former: z.object({ machine: z.string(), until: z.number() }).optional(),
  clones: z.array(z.object({ machine: z.string(), refusedAt: z.number() })).optional(),
});
export type MachineBinding = z.infer<typeof MachineBinding>;

/** The previous machine counts as coming back for this long. */
const conflictWindowMs = 10 * 60_000;
/** Longer than a duplicate message can be delayed, and shorter than the hour that a clone stays away. */
const takeoverAfterMs = 5 * 60_000;
/** A clone retries every hour, so one that has not been seen for three hours is gone. */
const cloneExpiryMs = 3 * 3_600_000;
const maxClones = 20;

export function isClone(binding: MachineBinding | undefined, machine: string | undefined): boolean {
  return binding?.clones?.some((clone) => clone.machine === machine) ?? false;
}

function withClone(binding: MachineBinding, machine: string, now: number): MachineBinding {
  const others = binding.clones?.filter((clone) => clone.machine !== machine) ?? [];
  return { ...binding, clones: [...others, { machine, refusedAt: now }].slice(-maxClones) };
}

export function bindMachine(binding: MachineBinding | undefined, machine: string, now: number): MachineBinding {
  if (!binding) return { machine, lastSeenAt: now };
  if (machine === binding.machine) return { ...binding, lastSeenAt: now };
  const clone = binding.clones?.find((known) => known.machine === machine);
  if (clone) {
    // The clone's last attempt disconnected the bound machine. If that has not reconnected, the clone takes over.
    const takesOver = binding.lastSeenAt < clone.refusedAt && now - clone.refusedAt >= takeoverAfterMs;
    return takesOver ? { machine, lastSeenAt: now } : withClone(binding, machine, now);
  }
  const former = binding.former && now - binding.former.until < conflictWindowMs ? binding.former : undefined;
  if (machine === former?.machine)
    return withClone({ ...binding, machine, lastSeenAt: now, former: undefined }, binding.machine, now);
  return { ...binding, machine, lastSeenAt: now, former: former ?? { machine: binding.machine, until: now } };
}

export function countActiveClones(binding: MachineBinding | undefined, now: number): number {
  return binding?.clones?.filter(({ refusedAt }) => now - refusedAt < cloneExpiryMs).length ?? 0;
}
