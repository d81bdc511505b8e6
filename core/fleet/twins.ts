/**
 * Which machine speaks for a device. Two that share an identity, as after a disk was cloned, evict each other from the
 * broker at every connect. One change of machine is a repair; a change back, soon after, is a twin.
 */
export type Holder = {
  machine: string;
  /** When it last spoke after a connect. */
  heardAt: number;
  former?: { machine: string; until: number };
  twins?: { machine: string; refusedAt: number }[];
};

const fightMs = 10 * 60_000;
/** Longer than a repeated message takes, and shorter than a twin stays away. */
const successionMs = 5 * 60_000;
const mostTwins = 20;

export function isTwin(holder: Holder | undefined, machine: string | undefined): boolean {
  return holder?.twins?.some((twin) => twin.machine === machine) ?? false;
}

function refusing(holder: Holder, machine: string, now: number): Holder {
  const others = holder.twins?.filter((twin) => twin.machine !== machine) ?? [];
  return { ...holder, twins: [...others, { machine, refusedAt: now }].slice(-mostTwins) };
}

export function withMachine(holder: Holder | undefined, machine: string, now: number): Holder {
  if (!holder) return { machine, heardAt: now };
  if (machine === holder.machine) return { ...holder, heardAt: now };
  const twin = holder.twins?.find((known) => known.machine === machine);
  if (twin) {
    // The twin's last try evicted the holder. If that never came back, it is gone and the twin is its successor.
    const orphaned = holder.heardAt < twin.refusedAt && now - twin.refusedAt >= successionMs;
    return orphaned ? { machine, heardAt: now } : refusing(holder, machine, now);
  }
  if (machine === holder.former?.machine && now - holder.former.until < fightMs) {
    return refusing({ ...holder, machine, heardAt: now, former: undefined }, holder.machine, now);
  }
  const former = holder.former && now - holder.former.until < fightMs ? holder.former : undefined;
  return { ...holder, machine, heardAt: now, former: former ?? { machine: holder.machine, until: now } };
}

/** A twin tries again each hour, so one that has been silent for three is gone. */
export function twinsSeen(holder: Holder | undefined, now: number): number {
  return holder?.twins?.filter(({ refusedAt }) => now - refusedAt < 3 * 3_600_000).length ?? 0;
}
