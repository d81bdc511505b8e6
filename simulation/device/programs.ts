/** Describes how a container's process behaves. Without `runsMs` it runs until it is stopped. */
export type Program = {
  runsMs?: [min: number, max: number];
  exitCode: number;
  ignoresTerm?: true;
  sick?: true;
  /** After this long it cuts the gateway's link, until its container is removed. */
  cutsLinkAfterMs?: [min: number, max: number];
};

/** The key is the last part of an image's name, without the tag. */
const programs: Record<string, Program> = {
  crash: { runsMs: [20, 700], exitCode: 1 },
  latecrash: { runsMs: [12_000, 40_000], exitCode: 1 },
  linkcut: { exitCode: 0, cutsLinkAfterMs: [10, 40_000] },
  job: { runsMs: [500, 40_000], exitCode: 0 },
  badjob: { runsMs: [500, 40_000], exitCode: 3 },
  stubborn: { exitCode: 0, ignoresTerm: true },
  sick: { exitCode: 0, sick: true },
};

export const kindOf = (image: string): string => /([^/:]*)(:[^/]*)?$/.exec(image)?.[1] ?? "";

export const programOf = (image: string): Program => programs[kindOf(image)] ?? { exitCode: 0 };

/** Returns true for an image that no registry has. */
export const isMissing = (image: string): boolean => kindOf(image) === "missing";
