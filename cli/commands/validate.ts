import { exitCodes } from "../../core/exit-codes.ts";
import { plural } from "../../core/text.ts";
import { type FileOptions, readDocuments } from "../input/read-documents.ts";
import type { CommonOptions } from "../options.ts";
import { printValue } from "../output/print.ts";

export async function run(options: CommonOptions & FileOptions): Promise<number> {
  const documents = (await readDocuments(options)).map(({ kind, name }) => ({ kind, name }));
  printValue(options.output, { valid: true, documents }, () => [`valid: ${plural(documents.length, "document")}`]);
  return exitCodes.done;
}
