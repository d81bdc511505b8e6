import { stringify } from "yaml";
import { type OutputFormat, printValue } from "./print.ts";

/** Quotes what YAML 1.1 would misread too, such as `no` and `22:22`, for the sake of other tools. */
export function toYaml(value: unknown): string {
  return stringify(value, { lineWidth: 0, compat: "yaml-1.1", aliasDuplicateObjects: false });
}

/** As YAML, they are a file that can be applied. */
export function printDocuments(format: OutputFormat, documents: readonly unknown[]): void {
  if (format === "json") printValue(format, documents, () => []);
  else process.stdout.write(documents.map(toYaml).join("---\n"));
}

export function yamlLines(value: unknown): string[] {
  return toYaml(value).trimEnd().split("\n");
}
