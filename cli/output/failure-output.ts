import { printable } from "../../core/util/text.ts";
import type { FailureView } from "../../core/views/failure-view.ts";
import { indent } from "../../terminal/table.ts";

/** The text comes from a container, so its control characters are escaped. */
function quote(title: string, text: string | null): string[] {
  return text ? [`${title}:`, ...indent(text.trimEnd().split("\n").map(printable))] : [];
}

export function evidenceLines({ exitCode, logs, checkOutput }: FailureView): string[] {
  return [
    ...(exitCode === null ? [] : [`exit code: ${exitCode}`]),
    ...quote("health check output", checkOutput),
    ...quote("last log lines", logs),
  ];
}
