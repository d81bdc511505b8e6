import { sameValue } from "./digest.ts";
import { isRecord, own, sortedUnique } from "./records.ts";
import { shorten } from "./text.ts";

/** `from` is absent if the field was added, and `to` is absent if it was removed. */
export type FieldChange = { field: string; from?: unknown; to?: unknown };

/** Compares nested maps field by field, down to `depth` levels. */
export function fieldChanges(
  from: unknown,
  to: unknown,
  depth = Number.POSITIVE_INFINITY,
  path: string[] = [],
): FieldChange[] {
  if (from === to) return [];
  const isMap = (value: unknown): boolean => value === undefined || isRecord(value);
  if (path.length >= depth || !isMap(from) || !isMap(to))
    return sameValue(from, to) ? [] : [{ field: path.join("."), from, to }];
  const [a, b] = [isRecord(from) ? from : {}, isRecord(to) ? to : {}];
  const keys = sortedUnique([...Object.keys(a), ...Object.keys(b)]);
  return keys.flatMap((key) => fieldChanges(own(a, key), own(b, key), depth, [...path, key]));
}

function show(value: unknown): string {
  if (value === undefined) return "(none)";
  if (isRecord(value) && "secret" in value) return `secret ${value.secret}`;
  return shorten(typeof value === "string" && value !== "" ? value : JSON.stringify(value), 60);
}

/** Returns text such as `image 1.4 → 1.5`. */
export function describeFieldChange({ field, from, to }: FieldChange): string {
  const sides = [show(from), show(to)];
  if (sides[0] === sides[1]) return `${field} ${isRecord(to) && "secret" in to ? `${sides[1]} rotated` : "changed"}`;
  const [a, b] = [from, to].map((image) => (field.endsWith("image") ? /^(.*):([^:/]+)$/.exec(String(image)) : null));
  return `${field} ${(a && b && a[1] === b[1] ? [a[2], b[2]] : sides).join(" → ")}`;
}
