import { type Constraint, compileExpression } from "../constraint/compile.ts";
import { type Expression, parseConstraint } from "../constraint/parse.ts";
import type { Properties, PropertyValue } from "../model/properties.ts";
import { own } from "../records.ts";

type Term = Extract<Expression, { type: "term" }>;
/** The constraints whose first condition is about one property, and which of them each value has been found to pass. */
type Gate = { members: { index: number; passes: Constraint }[]; byValue: Map<PropertyValue, number[]> };

const mostValues = 10_000;

/** A term that must hold for the whole to. */
function firstCondition(expression: Expression): Term | undefined {
  if (expression.type === "term") return expression;
  return expression.type === "and" ? expression.operands.map(firstCondition).find(Boolean) : undefined;
}

/**
 * Gives a function that names, in order, the constraints that a device may meet. Devices share most of their values, so
 * few of a large catalog's constraints have to be tried on each. An absent constraint is always named.
 */
export function shortlisting(constraints: readonly (string | undefined)[]): (properties: Properties) => number[] {
  const always: number[] = [];
  const gates = new Map<string, Gate>();
  for (const [index, source] of constraints.entries()) {
    const term = source === undefined ? undefined : firstCondition(parseConstraint(source));
    if (term) {
      const gate: Gate = gates.get(term.property) ?? { members: [], byValue: new Map() };
      gate.members.push({ index, passes: compileExpression(term) });
      gates.set(term.property, gate);
    } else always.push(index);
  }

  return (properties) => {
    const indexes = [...always];
    for (const [property, { members, byValue }] of gates) {
      const value = own(properties, property);
      if (value === undefined) continue;
      let passing = byValue.get(value);
      if (!passing) {
        passing = members.filter(({ passes }) => passes(properties)).map(({ index }) => index);
        if (byValue.size < mostValues && typeof value !== "object") byValue.set(value, passing);
      }
      indexes.push(...passing);
    }
    return indexes.sort((a, b) => a - b);
  };
}
