import { setTimeout as delay } from "node:timers/promises";

const askEveryMs = 3000;
const attempts = 5;

/** Asks the control plane for a registry's login each time a pull needs one, so that none is kept on the device. */
export class RegistryLogins {
  readonly #waiting = new Map<string, Pending>();

  constructor(private readonly ask: (registry: string) => void) {}

  answered(registry: string, auth: string | undefined): void {
    this.#waiting.get(registry)?.resolve(auth);
    this.#waiting.delete(registry);
  }

  /** Base64 of `user:password`, or nothing if the control plane has none. */
  async get(registry: string, signal: AbortSignal): Promise<string | undefined> {
    const pending = this.#waiting.get(registry) ?? withResolvers();
    this.#waiting.set(registry, pending);
    for (let attempt = 1; attempt <= attempts; attempt++) {
      this.ask(registry);
      const answer = await Promise.race([pending.promise, delay(askEveryMs, null, { signal, ref: false })]);
      if (answer !== null) return answer;
    }
    throw new Error(`the control plane has not sent the login for ${registry}`);
  }
}

type Pending = { promise: Promise<string | undefined>; resolve(auth: string | undefined): void };

function withResolvers(): Pending {
  let resolve: Pending["resolve"] = () => {};
  const promise = new Promise<string | undefined>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}
