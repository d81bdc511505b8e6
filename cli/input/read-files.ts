import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { isListedInFolder } from "../../core/documents/formats.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { inputLimit, limits } from "../../core/util/limits.ts";

/** The file system from which readers load referenced files, such as `.env`: Node's `fs`, or the console's uploads. */
export type Disk = {
  statSync(path: string): { size: number; isFile(): boolean; isDirectory(): boolean };
  readdirSync(path: string): string[];
  readFileSync(path: string): Buffer;
  /** Says what to do about a missing file, if the files are not those of this machine. */
  describeMissing?(path: string): string;
};

export type TextFile = { name: string; text: string };

const causes: Record<string, string> = { ENOENT: "there is no such file or folder", EACCES: "permission denied" };

function unreadable(path: string): (error: NodeJS.ErrnoException) => never {
  return (error) => {
    throw error.code && !(error instanceof ValidationError)
      ? new ValidationError(`${path}: ${causes[error.code] ?? `cannot be read (${error.code})`}`)
      : error;
  };
}

export function isQuadletFile(path: string): boolean {
  return /\.(container|volume|network|pod|kube|build|image)$/.test(path);
}

export function isCsvFile(path: string): boolean {
  return /\.[ct]sv$/i.test(path);
}

/**
 * Lists the documents in a folder recursively. It skips hidden entries such as `.git`, and folder symlinks, which may loop.
 */
async function listFiles(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch(unreadable(folder));
  const found: string[] = [];
  for (const entry of entries.filter(({ name }) => !name.startsWith("."))) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) found.push(...(await listFiles(path)));
    else if (isListedInFolder(entry.name)) found.push(path);
  }
  return found.sort();
}

async function expand(path: string): Promise<string[]> {
  if (path === "-" || !(await stat(path).catch(unreadable(path))).isDirectory()) return [path];
  const files = await listFiles(path);
  if (files.length === 0)
    throw new ValidationError(`${path}: contains no .yaml, .yml, .json, .container or devices.csv file`);
  return files;
}

/** Decodes UTF-8, or UTF-16 with a byte order mark, which some Windows tools write. */
export function decodeText(name: string, bytes: Buffer): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.subarray(0, 2).toString("hex")] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch {
    const line = new TextDecoder(encoding).decode(bytes).split("\uFFFD", 1)[0]?.split("\n").length;
    throw new ValidationError(`${name}:${line}: is not ${encoding.toUpperCase()} text; save the file as UTF-8`);
  }
}

/** Reads a file that another file refers to. Returns undefined if it does not exist. */
export function readOptionalFile(path: string, disk: Disk): string | undefined {
  let bytes: Buffer | undefined;
  try {
    const stats = disk.statSync(path);
    if (!stats.isFile()) return undefined;
    if (stats.size <= limits.inputBytes) bytes = disk.readFileSync(path);
  } catch (error) {
    const failure = error as NodeJS.ErrnoException;
    return failure.code === "ENOENT" ? undefined : unreadable(path)(failure);
  }
  if (!bytes) throw new ValidationError(`${path}: the input is over the limit of ${inputLimit} per command`);
  return decodeText(path, bytes);
}

/** Stops reading as soon as the input is over its limit. */
export async function readFiles(paths: readonly string[]): Promise<TextFile[]> {
  const files: TextFile[] = [];
  let total = 0;
  for (const path of new Set((await Promise.all(paths.map(expand))).flat())) {
    const name = path === "-" ? "<stdin>" : path;
    const read = async (): Promise<Buffer> => {
      const chunks: Buffer[] = [];
      for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
        total += chunk.length;
        if (total > limits.inputBytes)
          throw new ValidationError(`${name}: the input is over the limit of ${inputLimit} per command`);
        chunks.push(chunk);
      }
      return Buffer.concat(chunks);
    };
    files.push({ name, text: decodeText(name, await read().catch(unreadable(name))) });
  }
  return files;
}
