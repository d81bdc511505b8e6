import * as z from "zod";
import { compileExpression } from "../constraint/compile.ts";
import { type Expression, parseConstraint } from "../constraint/parse.ts";
import { type Properties, PropertyValue } from "../constraint/values.ts";
import { own } from "../util/records.ts";

const Term = z.object({
  term: z.string(),
  property: z.string(),
  value: PropertyValue.nullable().describe("Null if the property is not set."),
  result: z.boolean(),
});
type Term = z.infer<typeof Term>;

function evaluateTerms(expression: Expression, properties: Properties): Term[] {
  if (expression.type === "not") return evaluateTerms(expression.operand, properties);
  if (expression.type !== "term") return expression.operands.flatMap((operand) => evaluateTerms(operand, properties));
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

export const ExplainedConstraint = z.object({ constraint: z.string(), result: z.boolean(), terms: z.array(Term) });
export type ExplainedConstraint = z.infer<typeof ExplainedConstraint>;

export function explainConstraint(constraint: string, properties: Properties): ExplainedConstraint {
  const expression = parseConstraint(constraint);
  return {
    constraint,
    result: compileExpression(expression)(properties),
    terms: evaluateTerms(expression, properties),
  };
}
