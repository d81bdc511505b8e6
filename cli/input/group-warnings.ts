import { groupBy } from "../../core/util/records.ts";
import { summarizeNames } from "../../core/util/text.ts";
import type { Warning } from "../formats/format.ts";

/** Returns one line for each kind of warning. It is the first of its kind, with the places of the others. */
export function groupWarnings(warnings: readonly Warning[]): string[] {
  const distinct = [...new Map(warnings.map((warning) => [warning.message, warning])).values()];
  return [...groupBy(distinct, ({ group, message }) => group ?? message).values()].map(([first, ...others]) => {
    if (others.length === 0) return first?.message ?? "";
    const file = `${first?.place?.replace(/:\d+$/, "")}:`;
    const places = others.map(({ place = "" }) =>
      place.startsWith(file) ? `line ${place.slice(file.length)}` : place,
    );
    return `${first?.message} (${others.length} more like this, at ${summarizeNames([...new Set(places)], 5)})`;
  });
}
