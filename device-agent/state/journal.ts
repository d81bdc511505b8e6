import * as z from "zod";
import { sameValue } from "../../core/digest.ts";
import { messageOf } from "../../core/errors.ts";
import { Settings } from "../../core/target/spec.ts";
import type { Log } from "../log.ts";
import { Memory } from "../planner/memory.ts";

const Entry = z.object({ memory: Memory, settings: Settings });
type Entry = z.infer<typeof Entry>;

export const Entries = z.record(z.string(), Entry);
export type Entries = z.infer<typeof Entries>;

/** What is remembered of every workload. Changes that come during one write share the next. */
export class Journal {
  readonly #entries: Map<string, Entry>;
  #written: Promise<void> = Promise.resolve();
  #queued = false;

  constructor(
    entries: Entries,
    private readonly write: (entries: Entries) => Promise<void>,
    private readonly log: Log,
  ) {
    this.#entries = new Map(Object.entries(entries));
  }

  names(): string[] {
    return [...this.#entries.keys()];
  }

  get(workload: string): Entry | undefined {
    return this.#entries.get(workload);
  }

  /** Never rejects: a full disk must not keep the agent from removing containers. */
  set(workload: string, entry: Entry | undefined): Promise<void> {
    if (sameValue(entry, this.#entries.get(workload))) return this.#written;
    if (entry) this.#entries.set(workload, entry);
    else this.#entries.delete(workload);
    if (!this.#queued) this.#written = this.#written.then(() => this.#flush());
    this.#queued = true;
    return this.#written;
  }

  flushed(): Promise<void> {
    return this.#written;
  }

  async #flush(): Promise<void> {
    this.#queued = false;
    await this.write(Object.fromEntries(this.#entries)).catch((error) =>
      this.log(`could not store the workloads' state: ${messageOf(error)}`),
    );
  }
}
