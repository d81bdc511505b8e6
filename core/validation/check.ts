import { closest } from "fastest-levenshtein";
import type * as z from "zod";
import { ValidationError } from "../util/errors.ts";
import { limits } from "../util/limits.ts";
import { isRecord } from "../util/records.ts";

export type Path = readonly (string | number)[];
export type Problem = { path: Path; message: string };
export type Checked<T> = { ok: true; value: T } | { ok: false; problems: Problem[] };

const typeWords: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a map",
  record: "a map",
};

function describeValue(value: unknown): string {
  if (value === null) return "empty";
  if (typeof value === "object") return Array.isArray(value) ? "a list" : "a map";
  return JSON.stringify(value).slice(0, 60);
}

function plainMessage(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "invalid_type":
      if (issue.input === undefined) return "is required";
      return `must be ${typeWords[issue.expected] ?? issue.expected}, but is ${describeValue(issue.input)}`;
    case "invalid_value":
      return `must be ${issue.values.join(" or ")}`;
    case "too_small":
      return issue.origin === "number" ? `must be at least ${issue.minimum}` : undefined;
    case "too_big":
      return issue.origin === "number" ? `must be at most ${issue.maximum}` : undefined;
    case "unrecognized_keys": {
      // The object's schema is available only here. Each key gets one line, and `toProblems` splits the lines again.
      const known = Object.keys((issue.inst as z.ZodObject).shape);
      return issue.keys.map((key) => `unknown key; the nearest known key is "${closest(key, known)}"`).join("\n");
    }
    default:
      return undefined;
  }
}

function toProblems(issue: z.core.$ZodIssue): Problem[] {
  const path = issue.path as Path;
  if (issue.code === "invalid_key") return issue.issues.map(({ message }) => ({ path, message }));
  if (issue.code !== "unrecognized_keys") return [{ path, message: issue.message }];
  const messages = issue.message.split("\n");
  return issue.keys.map((key, i) => ({ path: [...path, key], message: messages[i] ?? issue.message }));
}

/** Finds input that is nested deeply enough to overflow zod's stack, or has a key that zod would drop silently. */
function structuralProblem(value: unknown, path: Path, depth: number): Problem | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  if (path.length >= depth)
    return { path: path.slice(0, 4), message: `nests deeper than the limit of ${limits.nesting}` };
  for (const [key, child] of Object.entries(value)) {
    const childPath = [...path, isRecord(value) ? key : Number(key)];
    if (key === "__proto__") return { path: childPath, message: "cannot be used as a key" };
    const problem = structuralProblem(child, childPath, depth);
    if (problem) return problem;
  }
  return undefined;
}

/** Validates untrusted input. Each problem has a path and a message in plain words. */
export function check<T>(schema: z.ZodType<T>, input: unknown): Checked<T> {
  const structural = structuralProblem(input, [], limits.nesting);
  if (structural) return { ok: false, problems: [structural] };
  const result = schema.safeParse(input, { error: plainMessage });
  return result.success
    ? { ok: true, value: result.data }
    : { ok: false, problems: result.error.issues.flatMap(toProblems) };
}

export function describeProblem({ path, message }: Problem): string {
  const place = path.map((key, i) => (typeof key === "number" ? `[${key}]` : `${i ? "." : ""}${key}`)).join("");
  return place ? `${place}: ${message}` : message;
}

export function parseOrThrow<T>(schema: z.ZodType<T>, input: unknown): T {
  const result = check(schema, input);
  if (result.ok) return result.value;
  throw new ValidationError(result.problems.slice(0, 20).map(describeProblem).join("\n"));
}
