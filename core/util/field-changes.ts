import { sameValue } from "./digest.ts";
import { isRecord, omit, own, sortedUnique } from "./records.ts";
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
  // An empty map can have a meaning, as it does for a network without aliases.
  if (keys.length === 0 && (from === undefined || to === undefined)) return [{ field: path.join("."), from, to }];
  return keys.flatMap((key) => fieldChanges(own(a, key), own(b, key), depth, [...path, key]));
}

const maxValueLength = 60;
const maxDiffLines = 100;

function spell(value: unknown, isQuoted: boolean): string {
  if (value === undefined) return "(none)";
  if (isRecord(value) && "secret" in value) return `secret ${value.secret}`;
  return typeof value === "string" && value !== "" && !isQuoted ? value : JSON.stringify(value);
}

/** Shortens two texts. If that would hide where they differ, it drops their common beginning first. */
function shortenBoth(a: string, b: string): string[] {
  const shortened = [a, b].map((text) => shorten(text, maxValueLength));
  if (shortened[0] !== shortened[1] || a === b) return shortened;
  let common = 0;
  while (a[common] === b[common]) common++;
  return [a, b].map((text) => shorten(`…${text.slice(Math.max(common - 15, 0))}`, maxValueLength));
}

/** A Kubernetes manifest can hold a Secret, and plans end up in the logs of CI jobs. */
function mayHoldSecret({ field, from, to }: FieldChange): boolean {
  return (
    /^(workloads\.[^.]+\.)?kube$/.test(field) && /\bSecret\b/.test(JSON.stringify([from, to]).replaceAll("\\n", " "))
  );
}

/** Returns text such as `image 1.4 → 1.5`. */
export function describeFieldChange(change: FieldChange): string {
  const { field, from, to } = change;
  if (mayHoldSecret(change)) return `${field} changed (not shown, because it holds a Secret)`;
  // Only quotes tell the number 4 from the text "4".
  const isQuoted = spell(from, false) === spell(to, false);
  const sides = shortenBoth(spell(from, isQuoted), spell(to, isQuoted));
  if (sides[0] === sides[1]) return `${field} ${isRecord(to) && "secret" in to ? `${sides[1]} rotated` : "changed"}`;
  const [a, b] = [from, to].map((image) => (field.endsWith("image") ? /^(.*):([^:/]+)$/.exec(String(image)) : null));
  return `${field} ${(a && b && a[1] === b[1] ? [a[2], b[2]] : sides).join(" → ")}`;
}

/** Returns one line for each field that differs between two revisions of a document. */
export function describeDocumentDiff(before: object | undefined, after: object | undefined): string[] {
  const [from, to] = [before, after].map((document) => omit({ ...document }, ["apiVersion", "kind", "name"]));
  const lines = fieldChanges(from, to).map(describeFieldChange);
  const rest = lines.length - maxDiffLines;
  return rest > 0 ? [...lines.slice(0, maxDiffLines), `and ${rest} more`] : lines;
}
