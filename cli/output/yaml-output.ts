import { stringify } from "yaml";
import { withoutRawControls } from "../../core/util/text.ts";

/**
 * Also quotes values such as `no` and `22:22`, which tools that read YAML 1.1 would take for a boolean and a number.
 */
export function toYaml(value: unknown): string {
  return withoutRawControls(stringify(value, { lineWidth: 0, compat: "yaml-1.1", aliasDuplicateObjects: false }));
}

/** Prints a multi-document YAML file that `drover apply` accepts. */
export function printDocuments(documents: readonly unknown[]): void {
  process.stdout.write(documents.map(toYaml).join("---\n"));
}

export function yamlLines(value: unknown): string[] {
  return toYaml(value).trimEnd().split("\n");
}
