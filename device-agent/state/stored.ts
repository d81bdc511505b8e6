import { sameValue } from "../../core/util/digest.ts";
import { errorMessage } from "../../core/util/errors.ts";

export const writeRetryMs = 5000;

/** A value that lives in memory and follows to disk. Changes that come during one write share the next. */
export class Stored<T> {
  /** Why the last write failed, until one succeeds. */
  failure: string | undefined;
  #written: Promise<void> = Promise.resolve();
  #queued = false;
  #retry: NodeJS.Timeout | undefined;

  constructor(
    public value: T,
    private readonly write: (value: T) => Promise<void>,
    private readonly onFailureChange: () => void = () => {},
  ) {}

  /** Changes the value at once, and never rejects. A write that fails is tried again in the background. */
  set(value: T): Promise<void> {
    if (sameValue(value, this.value)) return this.#written;
    this.value = value;
    return this.rewrite();
  }

  /** Changes the value only once it is on disk, and rejects if it cannot be written. */
  commit(value: T): Promise<void> {
    return this.#inTurn(async () => {
      await this.#write(value);
      this.value = value;
    });
  }

  /** Resolves once the value is on disk, and rejects if it cannot be written. */
  ensureWritten(): Promise<void> {
    return this.#inTurn(async () => {
      if (this.failure) await this.#write(this.value);
    });
  }

  rewrite(): Promise<void> {
    if (!this.#queued) void this.#inTurn(() => this.#flush());
    this.#queued = true;
    return this.#written;
  }

  flushed(): Promise<void> {
    return this.#written;
  }

  #inTurn(task: () => Promise<void>): Promise<void> {
    const done = this.#written.then(task);
    this.#written = done.catch(() => {});
    return done;
  }

  async #flush(): Promise<void> {
    this.#queued = false;
    clearTimeout(this.#retry);
    await this.#write(this.value).catch(() => {
      this.#retry = setTimeout(() => this.rewrite(), writeRetryMs).unref();
    });
  }

  async #write(value: T): Promise<void> {
    const before = this.failure;
    this.failure = await this.write(value).then(
      () => undefined,
      // Without the temporary file's name, which differs each time.
      (error) => errorMessage(error).split(", ")[0],
    );
    if (this.failure !== before) this.onFailureChange();
    if (this.failure) throw new Error(`the agent's state cannot be written: ${this.failure}`);
  }
}
