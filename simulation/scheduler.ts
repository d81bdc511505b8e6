const nextTurn = setImmediate;

/** A simulated process. Once it dies, its timers never fire and no reply reaches it, so its code never resumes. */
export type Process = { name: string; alive: boolean; print?(text: string): void };

export type Timer = { at: number; owner: Process; fire: (() => void) | undefined };

export const processNamed = (name: string): Process => ({ name, alive: true });

/**
 * The virtual clock. It fires one timer, lets all resulting promise callbacks run, and only then fires the next.
 * Processes communicate only through timers, so running code always belongs to the owner of the last timer.
 */
export class Scheduler {
  readonly world = processNamed("world");
  current = this.world;
  /** Milliseconds since the run began. */
  now = 0;
  /** Sorted so that the next timer to fire is last. */
  readonly #timers: Timer[] = [];
  #stopped = false;

  after(ms: number, fire: () => void, owner = this.current): Timer {
    const timer = { at: this.now + Math.max(Math.ceil(ms), 0), owner, fire };
    let index = this.#timers.length;
    while (index > 0 && (this.#timers[index - 1] as Timer).at <= timer.at) index--;
    this.#timers.splice(index, 0, timer);
    return timer;
  }

  cancel(timer: Timer | undefined): void {
    if (timer) timer.fire = undefined;
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** Runs `task` in another process. The task continues even if the caller dies. */
  call<T>(callee: Process, ms: number, task: () => Promise<T>): Promise<T> {
    const caller = this.current;
    return new Promise((resolve, reject) => {
      const run = (): unknown =>
        task().then(
          (value) => this.after(1, () => resolve(value), caller),
          (error) => this.after(1, () => reject(error), caller),
        );
      this.after(ms, run, callee);
    });
  }

  stop(): void {
    this.#stopped = true;
  }

  /** Fires timers until `stop` is called or a timer throws. */
  run(): Promise<void> {
    return new Promise((resolve, reject) => {
      const turn = (): void => {
        let timer = this.#timers.pop();
        while (timer && !(timer.fire && timer.owner.alive)) timer = this.#timers.pop();
        if (!timer || this.#stopped) {
          resolve();
          return;
        }
        this.now = timer.at;
        this.current = timer.owner;
        try {
          timer.fire?.();
          nextTurn(turn);
        } catch (error) {
          reject(error);
        }
      };
      nextTurn(turn);
    });
  }
}
