import { printable, toJson } from "../../core/util/text.ts";

export type OutputFormat = "table" | "json" | "yaml";

export function print(lines: readonly string[]): void {
  if (lines.length > 0) process.stdout.write(`${lines.map(printable).join("\n")}\n`);
}

/** Prints progress to standard error, so that it is not part of the command's result. */
export function note(message: string): void {
  process.stderr.write(`${message.split("\n").map(printable).join("\n")}\n`);
}

export function warn(message: string): void {
  note(`warning: ${message}`);
}

export function printValue(format: OutputFormat, value: unknown, asLines: () => string[]): void {
  if (format === "table") print(asLines());
  else if (format === "json") process.stdout.write(`${toJson(value)}\n`);
  // The YAML library is loaded on demand, because most commands do not need it.
  else void import("./yaml-output.ts").then(({ toYaml }) => process.stdout.write(toYaml(value)));
}
