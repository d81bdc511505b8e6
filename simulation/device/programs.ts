/** What a container's process does. Without `runsMs` it runs until it is stopped. */
export type Program = { runsMs?: [least: number, most: number]; exitCode: number; ignoresTerm?: true; sick?: true };

/** By the last part of an image's name, before its tag. */
const programs: Record<string, Program> = {
  crash: { runsMs: [20, 700], exitCode: 1 },
  job: { runsMs: [500, 40_000], exitCode: 0 },
  badjob: { runsMs: [500, 40_000], exitCode: 3 },
  stubborn: { exitCode: 0, ignoresTerm: true },
  sick: { exitCode: 0, sick: true },
};

export const kindOf = (image: string): string => /([^/:]*)(:[^/]*)?$/.exec(image)?.[1] ?? "";

export const programOf = (image: string): Program => programs[kindOf(image)] ?? { exitCode: 0 };

/** No registry has it. */
export const isMissing = (image: string): boolean => kindOf(image) === "missing";
