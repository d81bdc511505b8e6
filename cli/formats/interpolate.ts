import { parseEnv } from "node:util";
import { ValidationError } from "../../core/util/errors.ts";
import { inputLimit, limits } from "../../core/util/limits.ts";
import { isRecord, mapValues, own } from "../../core/util/records.ts";
import { withoutDocumentBoms } from "../../core/util/text.ts";
import { type Disk, readOptionalFile } from "../input/read-files.ts";
import type { SourceLocation } from "./format.ts";

export type Variables = Readonly<Record<string, string | undefined>>;

function findClosingBrace(text: string, from: number): number {
  for (let i = from, depth = 1; i < text.length; i++) {
    if (text.startsWith("${", i)) depth++;
    if (depth > limits.nesting) break;
    if (text[i] === "}" && --depth === 0) return i;
  }
  throw new ValidationError('"${" is never closed; write $$ for a dollar sign');
}

/** Substitutes Compose's `$V`, `${V}`, `${V:-default}`, `${V:?error}` and `${V:+other}`. The colon is optional. */
export function interpolate(text: string, variables: Variables, unset: (name: string) => void): string {
  const token = /\$(?:(\$)|([A-Za-z_]\w*)|(\{))/g;
  let [result, done] = ["", 0];
  for (let match = token.exec(text); match; match = token.exec(text)) {
    result += text.slice(done, match.index) + (match[1] ?? "");
    let inside = match[2];
    if (match[3]) {
      const end = findClosingBrace(text, token.lastIndex);
      inside = text.slice(token.lastIndex, end);
      token.lastIndex = end + 1;
    }
    done = token.lastIndex;
    if (inside === undefined) continue;
    const [, name, colon, operator, rest = ""] = /^([A-Za-z_]\w*)(?:(:?)([-?+])(.*))?$/s.exec(inside) ?? [];
    if (!name) throw new ValidationError(`\${${inside}} is not a variable; write $$ for a dollar sign`);
    const value = own(variables, name);
    const isSet = colon ? Boolean(value) : value !== undefined;
    if (!isSet && operator === "?") throw new ValidationError(`${name} is required${rest && `: ${rest}`}`);
    if (!isSet && !operator) unset(name);
    result +=
      operator === (isSet ? "+" : "-") ? interpolate(rest, variables, unset) : operator === "+" ? "" : (value ?? "");
    if (result.length > limits.inputBytes)
      throw new ValidationError(`its variables expand past the limit of ${inputLimit}`);
  }
  return result + text.slice(done);
}

/** Substitutes variables in every string within a value. If `keys` is true, map keys are substituted too. */
export function interpolateAll(value: unknown, variables: Variables, location: SourceLocation, keys = false): unknown {
  if (Array.isArray(value)) return value.map((item, i) => interpolateAll(item, variables, location.at(i), keys));
  if (isRecord(value)) {
    const filled = Object.entries(
      mapValues(value, (child, key) => interpolateAll(child, variables, location.at(key), keys)),
    );
    return Object.fromEntries(
      filled.map(([key, child]) => [keys ? interpolateAll(key, variables, location.at(key)) : key, child]),
    );
  }
  if (typeof value !== "string") return value;
  try {
    return interpolate(value, variables, (name) =>
      location.warn(`${name} is not set, and is read as empty`, "UnsetVariable"),
    );
  } catch (error) {
    if (!(error instanceof ValidationError)) throw error;
    return location.refuse(error.message) ?? "";
  }
}

/**
 * Reads a `.env` file, or returns undefined if it does not exist. Single-quoted values are literal. Other values can
 * refer to earlier variables in the file, and to `variables`, which take precedence.
 */
export function readEnvFile(path: string, variables: Variables, disk: Disk): Record<string, string> | undefined {
  const raw = readOptionalFile(path, disk);
  if (raw === undefined) return undefined;
  const text = withoutDocumentBoms(raw);
  const starts = [...text.matchAll(/^[ \t]*(?:export +)?([\w.-]+) *= *('?)/gm)];
  const parsed = parseEnv(`${text}\n`) as Record<string, string>;
  const values = new Map<string, string>();
  const inScope: Record<string, string | undefined> = Object.assign(Object.create(null), variables);
  for (const [, name = "", quote] of starts) {
    const written = own(parsed, name);
    if (written === undefined) continue;
    const value = quote ? written : interpolate(written, inScope, () => {});
    values.set(name, value);
    if (!Object.hasOwn(variables, name)) inScope[name] = value;
  }
  return Object.fromEntries(values);
}
