import { sameValue } from "../../core/util/digest.ts";
import { errorMessage } from "../../core/util/errors.ts";
import { isDiskFull } from "../host/disk-full.ts";

export const writeRetryMs = 5000;

/** A value in memory that is persisted to disk. All changes that are made during one write share the next write. */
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

  /** Changes the value immediately, and never rejects. A failed write is retried in the background. */
  set(value: T): Promise<void> {
    if (sameValue(value, this.value)) return this.#written;
    this.value = value;
    return this.rewrite();
  }

  /** Changes the value only once it is on disk, and rejects if it cannot be written. */
  commit(value: T): Promise<void> {
    return this.#serialize(async () => {
      await this.#write(value);
      this.value = value;
    });
  }

  /** Resolves once the value is on disk, and rejects if it cannot be written. */
  ensureWritten(): Promise<void> {
    return this.#serialize(async () => {
      if (this.failure) await this.#write(this.value);
    });
  }

  rewrite(): Promise<void> {
    if (!this.#queued) void this.#serialize(() => this.#flush());
    this.#queued = true;
    return this.#written;
  }

  flushed(): Promise<void> {
    return this.#written;
  }

  #serialize(task: () => Promise<void>): Promise<void> {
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
    let code: "ENOSPC" | undefined;
    try {
      await this.write(value);
      this.failure = undefined;
    } catch (error) {
      // The rest of the message names the temporary file, which differs each time.
      this.failure = errorMessage(error).split(", ")[0];
      code = isDiskFull(error) ? "ENOSPC" : undefined;
    }
    if (this.failure !== before) this.onFailureChange();
    if (this.failure) throw Object.assign(new Error(`the agent's state cannot be written: ${this.failure}`), { code });
  }
}
