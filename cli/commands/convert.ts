import { exitCodes } from "../../core/exit-codes.ts";
import { type FileOptions, readDocuments } from "../input/read-documents.ts";
import type { CommonOptions } from "../options.ts";
import { printDocuments } from "../output/yaml-output.ts";

export async function run(options: CommonOptions & FileOptions): Promise<number> {
  printDocuments(options.output, await readDocuments(options));
  return exitCodes.done;
}
