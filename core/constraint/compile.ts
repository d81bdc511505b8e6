import { LRUCache } from "lru-cache";
import { own } from "../util/records.ts";
import { type Comparison, type Expression, type Ordering, parseConstraint, parseNumber, splitList } from "./parse.ts";
import type { Properties, PropertyValue } from "./values.ts";
import { inRange, parseVersion } from "./version.ts";

export type Constraint = (properties: Properties) => boolean;
type Test = (value: PropertyValue) => boolean;

function parseBoolean(text: string): boolean | undefined {
  if (/^(1|t|T|true|True|TRUE)$/.test(text)) return true;
  return /^(0|f|F|false|False|FALSE)$/.test(text) ? false : undefined;
}

/** The property's type decides how it is compared. The test returns undefined if the literal is not of that type. */
function equalTo(text: string): (value: PropertyValue) => boolean | undefined {
  const number = parseNumber(text);
  const boolean = parseBoolean(text);
  return (value) => {
    if (typeof value === "number") return number === undefined ? undefined : value === number;
    if (typeof value === "boolean") return boolean === undefined ? undefined : value === boolean;
    if (typeof value !== "string") return value.some((item) => item.trim() === text);
    return value.includes(",") ? splitList(value).includes(text) : value.trim() === text;
  };
}

const orderings: Record<Ordering, (a: number, b: number) => boolean> = {
  "<": (a, b) => a < b,
  ">": (a, b) => a > b,
  "<=": (a, b) => a <= b,
  ">=": (a, b) => a >= b,
};

function compileComparison(comparison: Comparison): Test {
  switch (comparison.operator) {
    case "==":
    case "!=": {
      const equal = equalTo(comparison.text);
      const wanted = comparison.operator === "==";
      return (value) => equal(value) === wanted;
    }
    case "in": {
      const members = comparison.list.map(equalTo);
      return (value) => members.some((equal) => equal(value));
    }
    case "range":
      return (value) => {
        const version = parseVersion(String(value).trim());
        return version !== undefined && inRange(version, comparison.range);
      };
    default: {
      const compare = orderings[comparison.operator];
      return (value) => typeof value === "number" && compare(value, comparison.number);
    }
  }
}

/** Returns false if the value's type alone makes the comparison false. */
export function canCompare(comparison: Comparison, value: PropertyValue): boolean {
  if ("number" in comparison) return typeof value === "number";
  if ("range" in comparison) return parseVersion(String(value).trim()) !== undefined;
  const literals = "list" in comparison ? comparison.list : [comparison.text];
  return literals.some((text) => equalTo(text)(value) !== undefined);
}

export function compileExpression(expression: Expression): Constraint {
  if (expression.type === "term") {
    const test = compileComparison(expression.comparison);
    return (properties) => {
      const value = own(properties, expression.property);
      return value !== undefined && test(value);
    };
  }
  if (expression.type === "not") {
    const operand = compileExpression(expression.operand);
    return (properties) => !operand(properties);
  }
  const operands = expression.operands.map(compileExpression);
  return expression.type === "and"
    ? (properties) => operands.every((operand) => operand(properties))
    : (properties) => operands.some((operand) => operand(properties));
}

const compiled = new LRUCache<string, Constraint>({
  max: 10_000,
  memoMethod: (source) => compileExpression(parseConstraint(source)),
});

/** Compiles each distinct expression once. Throws a ConstraintError that points at the column. */
export function compileConstraint(source: string): Constraint {
  return compiled.memo(source);
}
