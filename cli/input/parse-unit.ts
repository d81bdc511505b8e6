import { ValidationError } from "../../core/util/errors.ts";
import { withoutDocumentBoms } from "../../core/util/text.ts";
import type { TextFile } from "./read-files.ts";
import type { Source } from "./source.ts";

/** The values of each key of each section, in order. */
export type Unit = Record<string, Record<string, string[]>>;

const maxLines = 10_000;

/** Parses a systemd unit file. A key can be repeated, and an empty value clears the earlier ones. */
export function parseUnit({ name, text }: TextFile): Source {
  const unit: Unit = Object.create(null);
  const lineOf = new Map<string, number>();
  const lines = withoutDocumentBoms(text).split("\n");
  if (lines.length > maxLines)
    throw new ValidationError(`${name}:${maxLines + 1}: is past the limit of 10,000 lines in a unit`);
  let [section, pending, first] = ["", "", 0];
  for (const [i, raw] of [...lines, ""].entries()) {
    const line = raw.trim();
    if (/^[#;]/.test(line)) continue;
    if (!pending) first = i + 1;
    pending += line.endsWith("\\") ? `${line.slice(0, -1)} ` : line;
    if (line.endsWith("\\") || !pending) continue;
    const [, heading, key, value = ""] = /^(?:\[([^\]]+)\]|([\w-]+)\s*=(.*))$/s.exec(pending.trim()) ?? [];
    pending = "";
    section = heading ?? section;
    if (!heading && !(key && section))
      throw new ValidationError(`${name}:${first}: expected [Section], or Key=value under a section`);
    const values: Unit[string] = unit[section] ?? Object.create(null);
    unit[section] = values;
    if (key) values[key] = value.trim() ? [...(values[key] ?? []), value.trim()] : [];
    const path = key ? [section, key] : [section];
    if (!lineOf.has(String(path))) lineOf.set(String(path), first);
  }
  return {
    file: name,
    value: unit,
    text: () => text,
    findLine: (path) => lineOf.get(String(path.slice(0, 2))) ?? lineOf.get(String(path[0])) ?? 1,
    keptAsText: [],
    resets: [],
  };
}
