const timeoutMs = 8000;

/** Gives a small read a short timeout, so that the page can say that its data is stale and does not hang. */
export function withShortTimeout<T>(read: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return read(AbortSignal.timeout(timeoutMs));
}
