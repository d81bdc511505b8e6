import { stringify } from "yaml";
import { withoutRawControls } from "../../core/util/text.ts";

/** Quotes what YAML 1.1 would misread too, such as `no` and `22:22`, for the sake of other tools. */
export function toYaml(value: unknown): string {
  return withoutRawControls(stringify(value, { lineWidth: 0, compat: "yaml-1.1", aliasDuplicateObjects: false }));
}

/** As a file that can be applied. */
export function printDocuments(documents: readonly unknown[]): void {
  process.stdout.write(documents.map(toYaml).join("---\n"));
}

export function yamlLines(value: unknown): string[] {
  return toYaml(value).trimEnd().split("\n");
}
