import crypto from "node:crypto";
import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers/promises";
import type { Timer } from "./scheduler.ts";
import type { Simulation } from "./simulation.ts";

type Callback = (...args: unknown[]) => void;
type Handle = { timer?: Timer; unref(): Handle };

function handle(): Handle {
  const made: Handle = { unref: () => made };
  return made;
}

function createTimers({ scheduler }: Simulation): object {
  const clear = (given: Handle | undefined): void => scheduler.cancel(given?.timer);
  const once = (callback: Callback, ms: number, args: unknown[]): Handle =>
    Object.assign(handle(), { timer: scheduler.after(ms, () => callback(...args)) });
  return {
    setTimeout: (callback: Callback, ms = 1, ...args: unknown[]) => once(callback, Math.max(ms, 1), args),
    setImmediate: (callback: Callback, ...args: unknown[]) => once(callback, 0, args),
    setInterval(callback: Callback, ms: number) {
      const made = handle();
      const tick = (): void => {
        made.timer = scheduler.after(ms, tick);
        callback();
      };
      made.timer = scheduler.after(ms, tick);
      return made;
    },
    clearTimeout: clear,
    clearInterval: clear,
  };
}

function listReplacements(sim: Simulation): [object: object, fields: object][] {
  const { scheduler, random } = sim;
  const delay = (ms: number, value?: unknown, { signal }: { signal?: AbortSignal } = {}): Promise<unknown> =>
    new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = (): void => reject(signal?.reason);
      signal?.addEventListener("abort", abort);
      scheduler.after(Math.max(ms, 1), () => {
        signal?.removeEventListener("abort", abort);
        resolve(value);
      });
    });
  const timeout = (ms: number): AbortSignal => {
    const controller = new AbortController();
    scheduler.after(ms, () => controller.abort("timed out"));
    return controller.signal;
  };
  const randomBytes = (size: number): Buffer => Buffer.from(random.hex(2 * size), "hex");
  return [
    [globalThis, createTimers(sim)],
    [timers, { setTimeout: delay }],
    [AbortSignal, { timeout }],
    [performance, { now: () => scheduler.now }],
    [Date, { now: () => sim.time() }],
    [Math, { random: () => random.next() }],
    [crypto, { randomUUID: () => random.hex(32), randomBytes }],
    [process.stdout, { isTTY: false, write: (text: string) => scheduler.current.print?.(text) }],
    [process.stderr, { write: (text: string) => sim.trace?.(text.trim()) }],
    // CLI commands register a Ctrl-C handler, which must not be installed on the real process.
    [process, { once: () => process }],
  ];
}

/** Replaces timers, clocks, randomness and output while `task` runs, so that the product needs no test hooks. */
export async function sandboxed(sim: Simulation, task: () => Promise<void>): Promise<void> {
  const originals = listReplacements(sim).map(([object, fields]): [object, object] => {
    const original = Object.fromEntries(Object.keys(fields).map((key) => [key, Reflect.get(object, key)]));
    Object.assign(object, fields);
    return [object, original];
  });
  syncBuiltinESMExports();
  try {
    await task();
  } finally {
    for (const [object, original] of originals) Object.assign(object, original);
    syncBuiltinESMExports();
  }
}
