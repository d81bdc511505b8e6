import { sameValue } from "../../core/digest.ts";
import { messageOf } from "../../core/errors.ts";

const retryMs = 5000;

/** A value that lives in memory and follows to disk. Changes that come during one write share the next. */
export class Stored<T> {
  /** Why the disk lags behind, while it does. */
  failure: string | undefined;
  #written: Promise<void> = Promise.resolve();
  #queued = false;
  #retry: NodeJS.Timeout | undefined;

  constructor(
    public value: T,
    private readonly write: (value: T) => Promise<void>,
    private readonly onFailureChange: () => void = () => {},
  ) {}

  /** Never rejects: a full disk must not keep the agent from removing containers. */
  set(value: T): Promise<void> {
    if (sameValue(value, this.value)) return this.#written;
    this.value = value;
    return this.rewrite();
  }

  rewrite(): Promise<void> {
    if (!this.#queued) this.#written = this.#written.then(() => this.#flush());
    this.#queued = true;
    return this.#written;
  }

  flushed(): Promise<void> {
    return this.#written;
  }

  async #flush(): Promise<void> {
    this.#queued = false;
    clearTimeout(this.#retry);
    const before = this.failure;
    this.failure = await this.write(this.value).then(
      () => undefined,
      // Without the temporary file's name, which differs each time.
      (error) => messageOf(error).split(", ")[0],
    );
    if (this.failure) this.#retry = setTimeout(() => this.rewrite(), retryMs).unref();
    if (this.failure !== before) this.onFailureChange();
  }
}
