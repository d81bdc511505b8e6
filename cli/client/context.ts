import { mkdir, readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import * as z from "zod";
import { ContextFile, contextFormat } from "../../core/api/context.ts";
import { UnreachableError } from "../../core/util/errors.ts";
import { decode } from "../../core/util/json.ts";

const SavedContext = z.object({ format: z.literal(1), context: z.string() });

function savedPath(): string {
  return join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "drover", "current.json");
}

async function write(path: string, text: string): Promise<void> {
  const { default: writeFileAtomic } = await import("write-file-atomic");
  await mkdir(dirname(path), { recursive: true });
  await writeFileAtomic(path, text);
}

/** Saves the path of the context and not a copy, so that the credentials stay in one file. */
export function saveContext(path: string): Promise<void> {
  return write(savedPath(), JSON.stringify({ format: 1, context: resolve(path) }));
}

async function savedContext(): Promise<string | undefined> {
  return decode(SavedContext, await readFile(savedPath(), "utf8").catch(() => ""))?.context;
}

/** Writes a context into the user's configuration folder, and returns its path. */
export async function writeContext(name: string, context: ContextFile): Promise<string> {
  const path = join(dirname(savedPath()), "contexts", `${name}.json`);
  await write(path, `${JSON.stringify(context, null, 2)}\n`);
  return path;
}

export async function readContext(given: string | undefined): Promise<ContextFile> {
  const path = given || process.env.DROVER_CONTEXT || (await savedContext());
  if (!path)
    throw new UnreachableError(
      'no control plane is known: run "drover connect" or "drover local", or set DROVER_CONTEXT',
    );
  const text = await readFile(path, "utf8").catch((error: NodeJS.ErrnoException) => {
    throw new UnreachableError(
      `the context ${path} cannot be read (${error.code}); "drover connect" or "drover local" makes one`,
    );
  });
  const context = decode(ContextFile, text.replace(/^\uFEFF/, ""));
  if (!context) throw new UnreachableError(`${path} is not a Drover context of format ${contextFormat}`);
  return context;
}
