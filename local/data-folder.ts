import { mkdir, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { ValidationError } from "../core/util/errors.ts";
import { decode } from "../core/util/json.ts";

export const folderFormat = 1;

const Credential = z.object({ cert: z.string(), key: z.string() });

const LocalSettings = z.object({
  format: z.literal(folderFormat),
  /**
   * False until the table exists; a database whose setup was interrupted is empty, and is created again. The spelling
   * is that of the stored file.
   */
  initialised: z.boolean(),
  ports: z.object({ api: z.int(), broker: z.int() }),
  operatorToken: z.string(),
  authority: Credential,
  server: Credential,
  /** Every host that has ever been advertised. The server's certificate names them all. */
  hosts: z.array(z.string()),
});
export type LocalSettings = z.infer<typeof LocalSettings>;

/** The files of `drover local --data DIR`. */
export class DataFolder {
  readonly database: string;
  readonly certificates: string;
  readonly context: string;
  readonly secretsKey: string;
  readonly #settings: string;

  constructor(readonly path: string) {
    this.database = join(path, "drover-table");
    this.certificates = join(path, "certificates");
    this.secretsKey = join(path, "secrets.key");
    this.context = join(path, "context.json");
    this.#settings = join(path, "control-plane.json");
  }

  /** Returns undefined for a folder that has not been used yet. */
  async readSettings(): Promise<LocalSettings | undefined> {
    await mkdir(this.path, { recursive: true, mode: 0o700 }).catch((error: NodeJS.ErrnoException) => {
      if (error.code === "ENOSPC") throw error;
      throw new ValidationError(`${this.path} cannot be used as a folder: ${error.code}`);
    });
    const files = await readdir(this.path);
    if (!files.includes("control-plane.json")) {
      if (files.includes("drover-table"))
        throw new ValidationError(`${this.#settings} is missing; restore it from a backup`);
      return undefined;
    }
    const text = await readFile(this.#settings, "utf8");
    const format = decode(z.object({ format: z.int() }), text)?.format ?? folderFormat;
    if (format > folderFormat)
      throw new ValidationError(`${this.path} has format ${format}, which needs a newer drover`);
    const settings = decode(LocalSettings, text);
    if (!settings) throw new ValidationError(`${this.#settings} is damaged; restore it from a backup`);
    return settings;
  }

  writeSettings(settings: LocalSettings): Promise<void> {
    return writePrivate(this.#settings, settings);
  }
}

export function writePrivate(path: string, value: unknown): Promise<void> {
  return writeFileAtomic(path, `${JSON.stringify(value, null, 2)}\n`, { mode: 0o600 });
}
