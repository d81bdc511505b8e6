import { plural } from "../../core/util/text.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { type FileOptions, readDocuments } from "../input/read-documents.ts";
import { printValue } from "../output/print.ts";
import type { CommonOptions } from "../program/options.ts";

export async function run(options: CommonOptions & FileOptions): Promise<number> {
  const documents = (await readDocuments(options)).map(({ kind, name }) => ({ kind, name }));
  printValue(options.output, { valid: true, documents }, () => [`valid: ${plural(documents.length, "document")}`]);
  return exitCodes.done;
}
