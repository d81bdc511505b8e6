import { compileExpression } from "../constraint/compile.ts";
import { type Expression, parseConstraint } from "../constraint/parse.ts";
import type { Properties, PropertyValue } from "../constraint/values.ts";
import { own } from "../util/records.ts";

/** `value` is null for a property that is missing. */
export type Term = { term: string; property: string; value: PropertyValue | null; result: boolean };

function termsOf(expression: Expression, properties: Properties): Term[] {
  if (expression.type === "not") return termsOf(expression.operand, properties);
  if (expression.type !== "term") return expression.operands.flatMap((operand) => termsOf(operand, properties));
  const { text, property } = expression;
  return [
    {
      term: text,
      property,
      value: own(properties, property) ?? null,
      result: compileExpression(expression)(properties),
    },
  ];
}

export type ExplainedConstraint = { constraint: string; result: boolean; terms: Term[] };

export function explainConstraint(constraint: string, properties: Properties): ExplainedConstraint {
  const expression = parseConstraint(constraint);
  return { constraint, result: compileExpression(expression)(properties), terms: termsOf(expression, properties) };
}
