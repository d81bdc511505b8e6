import { stringify } from "yaml";
import { printable } from "../../core/text.ts";

export type OutputFormat = "table" | "json" | "yaml";

export function print(lines: readonly string[]): void {
  if (lines.length > 0) process.stdout.write(`${lines.map(printable).join("\n")}\n`);
}

/** Progress, which is no part of the result. */
export function note(message: string): void {
  process.stderr.write(`${message.split("\n").map(printable).join("\n")}\n`);
}

export function warn(message: string): void {
  note(`warning: ${message}`);
}

/** Quotes what YAML 1.1 would misread too, such as `no` and `22:22`, for the sake of other tools. */
function toYaml(value: unknown): string {
  return stringify(value, { lineWidth: 0, compat: "yaml-1.1", aliasDuplicateObjects: false });
}

export function printValue(format: OutputFormat, value: unknown, asLines: () => string[]): void {
  if (format === "table") print(asLines());
  else process.stdout.write(format === "json" ? `${JSON.stringify(value, null, 2)}\n` : toYaml(value));
}

/** As YAML, they are a file that can be applied. */
export function printDocuments(format: OutputFormat, documents: readonly unknown[]): void {
  if (format === "json") printValue(format, documents, () => []);
  else process.stdout.write(documents.map(toYaml).join("---\n"));
}

export function yamlLines(value: unknown): string[] {
  return toYaml(value).trimEnd().split("\n");
}
