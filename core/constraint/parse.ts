import { ValidationError } from "../util/errors.ts";
import { byteLength, limits } from "../util/limits.ts";
import { Scanner } from "./scanner.ts";
import { type Bound, parseVersion, type VersionRange } from "./version.ts";

export type Ordering = "<" | ">" | "<=" | ">=";

export type Comparison =
  | { operator: "==" | "!="; text: string }
  | { operator: Ordering; number: number }
  | { operator: "in"; list: string[] }
  | { operator: "range"; range: VersionRange };

export type Expression =
  | { type: "term"; property: string; comparison: Comparison; text: string }
  | { type: "not"; operand: Expression }
  | { type: "and" | "or"; operands: Expression[] };

const token = {
  or: /\|\||OR(?=[\s(]|!\s*\(|$)/y,
  and: /&&|AND(?=[\s(]|!\s*\(|$)/y,
  not: /!\s*\(/y,
  open: /\(/y,
  close: /\)/y,
  word: /(?:[\w\-/?+~'.]|!(?!=)|[^\s\p{ASCII}])+/uy,
  quoted: /"(?:[^"\\]|\\.)*"/sy,
  quote: /"/y,
  operator: /==|!=|<=|>=|=<|=>|[=<>]|in(?=[\s"[(]|$)/y,
  rangeOpen: /[[(]/y,
  rangeClose: /[\])]/y,
  comma: /,/y,
  infinity: /INFINITY/y,
};

const spellings: Record<string, string> = { "=": "==", "=<": "<=", "=>": ">=" };

export function parseNumber(text: string): number | undefined {
  return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text) ? Number(text) : undefined;
}

export function splitList(text: string): string[] {
  return text.split(",").map((item) => item.trim());
}

function quotedText(scanner: Scanner): string | undefined {
  const start = scanner.next();
  const quoted = scanner.take(token.quoted);
  if (quoted === undefined && scanner.take(token.quote)) scanner.fail("this quote is never closed", start);
  return quoted?.slice(1, -1).replace(/\\(["\\])/g, "$1");
}

function fullVersion(scanner: Scanner, expected: string): Bound["version"] {
  const start = scanner.next();
  const text = scanner.take(token.word) ?? "";
  return (/^\d+\.\d+\.\d+/.test(text) && parseVersion(text)) || scanner.fail(`expected ${expected}`, start);
}

function membership(scanner: Scanner): Comparison {
  const list = quotedText(scanner);
  if (list !== undefined) return { operator: "in", list: splitList(list) };
  const open = scanner.take(token.rangeOpen);
  const expected = open ? "a version such as 1.2.0" : 'a quoted list such as "a,b", a version or a version range';
  const from = { version: fullVersion(scanner, expected), inclusive: open !== "(" };
  if (!open) return { operator: "range", range: { from } };
  if (!scanner.take(token.comma)) scanner.fail("expected a comma and the upper end of the range");
  const upper = scanner.take(token.infinity) ? undefined : fullVersion(scanner, "a version such as 2.0.0, or INFINITY");
  const close = scanner.take(token.rangeClose) ?? scanner.fail('expected "]" or ")" to end the range');
  return { operator: "range", range: { from, to: upper && { version: upper, inclusive: close === "]" } } };
}

function comparison(scanner: Scanner, operator: string): Comparison {
  if (operator === "in") return membership(scanner);
  const start = scanner.next();
  const text = quotedText(scanner) ?? scanner.take(token.word) ?? scanner.fail("expected a value");
  if (operator === "==" || operator === "!=") {
    if (text.includes(",")) scanner.fail(`a comma makes a list, which needs "in" and not "${operator}"`, start);
    return { operator, text: text.trim() };
  }
  const hint = parseVersion(text) ? ` (for versions, write "in [${text},INFINITY)")` : "";
  const number = parseNumber(text) ?? scanner.fail(`"${operator}" needs a number${hint}`, start);
  return { operator: operator as Ordering, number };
}

function term(scanner: Scanner): Expression {
  const start = scanner.next();
  let property = scanner.take(token.word) ?? scanner.fail("expected a property name");
  let operator = scanner.take(token.operator);
  // Open Horizon reads `countryin"a,b"` as `country in "a,b"`.
  if (!operator && /.in$/.test(property) && /["[(]/.test(scanner.source.charAt(scanner.next()))) {
    [property, operator] = [property.slice(0, -2), "in"];
  }
  if (property.startsWith("!") || (!operator && property === "NOT")) scanner.fail("to negate, write !( … )", start);
  operator ??= scanner.fail("expected one of == != < > <= >= in");
  const compared = comparison(scanner, spellings[operator] ?? operator);
  return { type: "term", property, comparison: compared, text: scanner.source.slice(start, scanner.offset).trim() };
}

function factor(scanner: Scanner, depth: number): Expression {
  const start = scanner.next();
  const negated = scanner.take(token.not);
  if (!negated && !scanner.take(token.open)) return term(scanner);
  if (depth >= limits.nesting) scanner.fail(`parentheses nest deeper than the limit of ${limits.nesting}`, start);
  const operand = disjunction(scanner, depth + 1);
  if (scanner.atEnd()) scanner.fail("this parenthesis is never closed", start);
  if (!scanner.take(token.close)) scanner.fail('expected &&, || or ")"');
  return negated ? { type: "not", operand } : operand;
}

function chain(scanner: Scanner, type: "and" | "or", operand: () => Expression): Expression {
  const first = operand();
  const operands = [first];
  while (scanner.take(token[type])) operands.push(operand());
  return operands.length === 1 ? first : { type, operands };
}

function disjunction(scanner: Scanner, depth: number): Expression {
  return chain(scanner, "or", () => chain(scanner, "and", () => factor(scanner, depth)));
}

export function parseConstraint(source: string): Expression {
  if (byteLength(source) > limits.constraintBytes)
    throw new ValidationError("the constraint is over the limit of 4 KiB");
  const scanner = new Scanner(source);
  const expression = disjunction(scanner, 0);
  if (!scanner.atEnd()) scanner.fail("expected && or || (a value with spaces or symbols needs double quotes)");
  return expression;
}
