/** Returns the pause after this many consecutive failures. It starts at `first`, and doubles up to `max`. */
export function backoff(failures: number, first: number, max: number): number {
  return Math.min(first * 2 ** Math.max(failures - 1, 0), max);
}
