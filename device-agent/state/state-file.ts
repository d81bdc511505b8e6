import { mkdir, readFile } from "node:fs/promises";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { ValidationError } from "../../core/util/errors.ts";
import { decode } from "../../core/util/json.ts";
import { isOutOfSpace } from "./reserve.ts";
import { syncFolder } from "./sync-folder.ts";

export const stateFormat = 1;

const Envelope = z.object({ format: z.int(), body: z.unknown() });

export class DamagedStateError extends ValidationError {
  override name = "DamagedStateError";
}

/** Another way to write a file atomically when the disk is full. Returns false if it cannot. */
export type FullDiskWrite = (path: string, text: string) => Promise<boolean>;

/** A file of the state directory: whole or absent, whenever the power goes. */
export class StateFile<T> {
  constructor(
    readonly path: string,
    private readonly schema: z.ZodType<T>,
  ) {}

  async read(): Promise<T | undefined> {
    const text = await readFile(this.path, "utf8").catch((error: NodeJS.ErrnoException) => {
      if (error.code !== "ENOENT") throw new ValidationError(`${this.path} cannot be read: ${error.code}`);
    });
    if (text === undefined) return undefined;
    const envelope = decode(Envelope, text);
    if (envelope && envelope.format > stateFormat) {
      throw new ValidationError(`${this.path} has format ${envelope.format}, which needs a newer drover-agent`);
    }
    const body = this.schema.safeParse(envelope?.body);
    if (!body.success) throw new DamagedStateError(`${this.path} is damaged`);
    return body.data;
  }

  /** Writes land in the order of the calls. */
  write(body: T, whenFull?: FullDiskWrite): Promise<void> {
    const text = JSON.stringify({ format: stateFormat, body });
    const written = this.#last.then(() => this.#write(text, whenFull));
    this.#last = written.catch(() => undefined);
    return written;
  }

  #last: Promise<void> = Promise.resolve();

  async #write(text: string, whenFull: FullDiskWrite | undefined): Promise<void> {
    await mkdir(dirname(this.path), { recursive: true, mode: 0o700 });
    await writeFileAtomic(this.path, text, { mode: 0o600 }).catch(async (error) => {
      if (!isOutOfSpace(error) || !(await whenFull?.(this.path, text))) throw error;
    });
    await syncFolder(dirname(this.path));
  }
}
