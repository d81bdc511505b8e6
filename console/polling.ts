import { useEffect, useState } from "preact/hooks";

/** After an error it keeps the last `data`, and `at` says how old that is. */
export type Polled<T> = { data?: T; at?: number; error?: Error };

const retryMs = 3000;

/** Has everything on the page read again now. */
export function refreshAll(): void {
  dispatchEvent(new Event("refresh"));
}

/** Reads again after `pauseMs`, or never if that gives nothing. A hidden tab reads nothing. A new `key` starts afresh. */
export function usePolled<T>(
  key: string,
  read: (last: T | undefined) => Promise<T>,
  pauseMs: (data: T) => number | undefined,
): Polled<T> {
  const [state, setState] = useState<Polled<T> & { key: string }>({ key });
  useEffect(() => {
    let last: Polled<T> = {};
    let timer: ReturnType<typeof setTimeout> | undefined;
    let turn = 0;
    const poll = async (): Promise<void> => {
      clearTimeout(timer);
      if (document.hidden) return;
      const own = ++turn;
      const next = await read(last.data).then(
        (data): Polled<T> => ({ data, at: Date.now() }),
        (error): Polled<T> => ({ ...last, error }),
      );
      if (own !== turn) return;
      last = next;
      setState({ ...next, key });
      const pause = next.error ? retryMs : pauseMs(next.data as T);
      if (pause !== undefined) timer = setTimeout(poll, pause);
    };
    const listening = new AbortController();
    for (const event of ["visibilitychange", "refresh"]) addEventListener(event, poll, { signal: listening.signal });
    void poll();
    return () => {
      turn++;
      clearTimeout(timer);
      listening.abort();
    };
  }, [key]);
  return state.key === key ? state : {};
}
