import { setTimeout as delay } from "node:timers/promises";

const resendIntervalMs = 3000;
const attempts = 5;

/** Requests a registry login from the control plane for each pull that needs one, so that the device stores none. */
export class RegistryLogins {
  readonly #waiting = new Map<string, Pending>();

  constructor(private readonly request: (registry: string) => void) {}

  onReply(registry: string, auth: string | undefined): void {
    this.#waiting.get(registry)?.resolve(auth);
    this.#waiting.delete(registry);
  }

  /** Returns `user:password` in base64, or undefined if the control plane has no login for the registry. */
  async get(registry: string, signal: AbortSignal): Promise<string | undefined> {
    const pending = this.#waiting.get(registry) ?? withResolvers();
    this.#waiting.set(registry, pending);
    for (let attempt = 1; attempt <= attempts; attempt++) {
      this.request(registry);
      const answer = await Promise.race([pending.promise, delay(resendIntervalMs, null, { signal, ref: false })]);
      if (answer !== null) return answer;
    }
    throw new Error(`the control plane did not send the login for ${registry}`);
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
