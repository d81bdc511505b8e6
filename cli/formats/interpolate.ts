import { parseEnv } from "node:util";
import { ValidationError } from "../../core/util/errors.ts";
import { inputLimit, limits } from "../../core/util/limits.ts";
import { isRecord, mapValues, own } from "../../core/util/records.ts";
import { type Disk, readTextIfThere } from "../input/read-files.ts";
import type { Place } from "./format.ts";

export type Variables = Readonly<Record<string, string | undefined>>;

function closingBrace(text: string, from: number): number {
  for (let i = from, depth = 1; i < text.length; i++) {
    if (text.startsWith("${", i)) depth++;
    if (depth > limits.nesting) break;
    if (text[i] === "}" && --depth === 0) return i;
  }
  throw new ValidationError('"${" is never closed; write $$ for a dollar sign');
}

/** Compose's `$V`, `${V}`, `${V:-default}`, `${V:?error}` and `${V:+other}`, each also without the colon. */
export function interpolate(text: string, variables: Variables, unset: (name: string) => void): string {
  const token = /\$(?:(\$)|([A-Za-z_]\w*)|(\{))/g;
  let [result, done] = ["", 0];
  for (let match = token.exec(text); match; match = token.exec(text)) {
    result += text.slice(done, match.index) + (match[1] ?? "");
    let inside = match[2];
    if (match[3]) {
      const end = closingBrace(text, token.lastIndex);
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

/** Every string in a value, and with `keys` its keys too. */
export function interpolated(value: unknown, variables: Variables, place: Place, keys = false): unknown {
  if (Array.isArray(value)) return value.map((item, i) => interpolated(item, variables, place.at(i), keys));
  if (isRecord(value)) {
    const filled = Object.entries(
      mapValues(value, (child, key) => interpolated(child, variables, place.at(key), keys)),
    );
    return Object.fromEntries(
      filled.map(([key, child]) => [keys ? interpolated(key, variables, place.at(key)) : key, child]),
    );
  }
  if (typeof value !== "string") return value;
  try {
    return interpolate(value, variables, (name) => place.warn(`${name} is not set, and is read as empty`));
  } catch (error) {
    if (!(error instanceof ValidationError)) throw error;
    return place.refuse(error.message) ?? "";
  }
}

/** Gives nothing if there is no such file. A value in single quotes is literal, and any other may use those before it. */
export function readEnvFile(path: string, variables: Variables, disk: Disk): Record<string, string> | undefined {
  const text = readTextIfThere(path, disk);
  if (text === undefined) return undefined;
  const starts = [...text.matchAll(/^[ \t]*(?:export +)?([\w.-]+) *= *('?)/gm)];
  const parsed = parseEnv(`${text}\n`) as Record<string, string>;
  const values = new Map<string, string>();
  for (const [, name = "", quote] of starts) {
    const value = own(parsed, name);
    if (value !== undefined)
      values.set(name, quote ? value : interpolate(value, { ...Object.fromEntries(values), ...variables }, () => {}));
  }
  return Object.fromEntries(values);
}
