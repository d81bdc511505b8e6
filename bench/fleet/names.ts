export const stack = "bench";

export const deviceNames = (count: number): string[] => Array.from({ length: count }, (_, i) => `gw-${i}`);
