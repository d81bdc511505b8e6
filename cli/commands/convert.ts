import { exitCodes } from "../../terminal/exit-codes.ts";
import { type FileOptions, readDocuments } from "../input/read-documents.ts";
import { printValue } from "../output/print.ts";
import { printDocuments } from "../output/yaml-output.ts";
import type { CommonOptions } from "../program/options.ts";

export async function run(options: CommonOptions & FileOptions): Promise<number> {
  const documents = await readDocuments(options);
  if (options.output === "json") printValue("json", documents, () => []);
  else printDocuments(documents);
  return exitCodes.done;
}
