/** Reads env files by Compose's rules. Node's parser and the dotenv package cut a value at `#` or at an escaped quote. */

import { ValidationError } from "../../core/util/errors.ts";
import { inputLimit, limits } from "../../core/util/limits.ts";
import { own } from "../../core/util/records.ts";
import { withoutDocumentBoms } from "../../core/util/text.ts";
import { type Disk, readOptionalFile } from "../input/read-files.ts";
import { interpolate, type Variables } from "./interpolate.ts";

/** An error that already names its file and line. */
export class EnvFileError extends ValidationError {}

const escapes: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v", $: "$$" };

function unescapeText(text: string): string {
  return text.replace(/\\(?:([abfnrtv$"\\])|0(\d{0,3}))/g, (_, letter: string | undefined, octal: string) => {
    if (letter) return escapes[letter] ?? letter;
    return /^[0-3][0-7]{2}$/.test(octal) ? String.fromCodePoint(Number.parseInt(octal, 8)) : `\\${octal}`;
  });
}

/** `value` is undefined for a name that stands alone, and so takes its value from the environment. */
type Statement = { name: string; value?: string; isLiteral?: boolean; end: number };

function lineEnd(text: string, from: number): number {
  const end = text.indexOf("\n", from);
  return end < 0 ? text.length : end;
}

function readQuoted(text: string, start: number): Omit<Statement, "name"> {
  const quote = text.charAt(start);
  let value = "";
  for (let i = start + 1; i < text.length; i++) {
    if (text[i] === quote)
      return { value: quote === '"' ? unescapeText(value) : value, isLiteral: quote === "'", end: i + 1 };
    if (text[i] === "\\" && text[++i] !== quote) value += "\\";
    value += text.charAt(i);
  }
  throw new ValidationError(`the quote ${quote} is never closed`);
}

function readStatement(text: string, start: number): Statement {
  const line = text.slice(start, lineEnd(text, start));
  const [head = "", written = "", separator] = /^(?:export[ \t]+)?([^=:]*)([=:][^\S\n]*)?/.exec(line) ?? [];
  const name = written.trimEnd();
  if (!/^[\p{L}\p{N}_.[\]-]+$/u.test(name))
    throw new ValidationError("expected NAME=value, where the name has only letters, digits and _ . -");
  const valueStart = start + head.length;
  if (separator === undefined) return { name, end: valueStart };
  if (/["']/.test(text.charAt(valueStart))) return { name, ...readQuoted(text, valueStart) };
  const [value = ""] = line.slice(head.length).split(" #", 1);
  return { name, value: value.trimEnd(), end: start + line.length };
}

/** With Compose's `format: raw`, as with `podman run --env-file`, the rest of the line is the value. */
function readRawStatement(text: string, start: number): Statement {
  const end = lineEnd(text, start);
  const [, name = "", value] = /^([^=]*)(?:=(.*))?$/s.exec(text.slice(start, end)) ?? [];
  if (!/^\S+$/.test(name)) throw new ValidationError("expected NAME=value, without a space in the name");
  return { name, value, isLiteral: true, end };
}

export type EnvFileOptions = {
  isRaw?: boolean;
  /** The values of earlier files, which this one can refer to. */
  earlier?: Variables;
  /** Called for a variable that is used and not set. */
  onUnset?(name: string, location: string): void;
};

/**
 * Returns undefined if the file does not exist. Single-quoted values are literal. Other values can refer to earlier
 * variables in the file, and to `variables`, which take precedence.
 */
export function readEnvFile(
  path: string,
  variables: Variables,
  disk: Disk,
  { isRaw, earlier, onUnset }: EnvFileOptions = {},
): Record<string, string> | undefined {
  const raw = readOptionalFile(path, disk);
  if (raw === undefined) return undefined;
  const text = withoutDocumentBoms(raw);
  const values = new Map<string, string>();
  const inScope: Record<string, string | undefined> = Object.assign(Object.create(null), earlier, variables);
  const statementStart = /\S/g;
  let [line, counted, bytes] = [1, 0, 0];
  for (let found = statementStart.exec(text); found; found = statementStart.exec(text)) {
    for (; counted < found.index; counted++) line += Number(text[counted] === "\n");
    if (found[0] === "#") {
      statementStart.lastIndex = lineEnd(text, found.index);
      continue;
    }
    try {
      const { name, value: written, isLiteral, end } = (isRaw ? readRawStatement : readStatement)(text, found.index);
      statementStart.lastIndex = end;
      const expand = (template: string): string =>
        interpolate(template, inScope, (unset) => onUnset?.(unset, `${path}:${line}`));
      const value = written === undefined ? own(variables, name) : isLiteral ? written : expand(written);
      if (value === undefined) continue;
      bytes += value.length;
      if (bytes > limits.inputBytes) throw new ValidationError(`its variables expand past the limit of ${inputLimit}`);
      values.set(name, value);
      if (!Object.hasOwn(variables, name)) inScope[name] = value;
    } catch (cause) {
      if (!(cause instanceof ValidationError)) throw cause;
      throw new EnvFileError(`${path}:${line}: ${cause.message}`, { cause });
    }
  }
  return Object.fromEntries(values);
}
