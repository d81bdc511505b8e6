/** Node fires a timer at once if its delay does not fit in a signed 32-bit integer, which is about 25 days. */
export function capTimerDelay(ms: number): number {
  return Math.min(ms, 2 ** 31 - 1);
}
