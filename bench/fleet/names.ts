export const stack = "bench";

export const deviceNames = (count: number): string[] => Array.from({ length: count }, (_, i) => `gw-${i}`);

/** Applies to the devices in this range of indexes, or to all by default. */
export type Instruction = { action: "connect" | "drop"; from?: number; to?: number };
