import type { LRUCache } from "lru-cache";

/** Concurrent callers share one read. A read that fails is not cached. */
export function readThrough<T>(cache: LRUCache<string, Promise<T>>, key: string, read: () => Promise<T>): Promise<T> {
  const cached = cache.get(key);
  if (cached) return cached;
  const value = read();
  cache.set(key, value);
  value.catch(() => cache.delete(key));
  return value;
}
