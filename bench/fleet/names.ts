export const stack = "bench";

export const deviceNames = (count: number): string[] => Array.from({ length: count }, (_, i) => `gw-${i}`);

/** For the devices whose numbers are in this range, or else for all. */
export type Instruction = { order: "connect" | "drop"; from?: number; to?: number };
