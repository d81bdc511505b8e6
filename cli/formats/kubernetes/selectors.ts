import * as z from "zod";
import { Text } from "../../../core/validation/scalars.ts";

const Requirement = z.strictObject({
  key: z.string(),
  operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
  values: z.array(Text).optional(),
});
export const Selector = z.strictObject({
  matchLabels: z.record(z.string(), Text).optional(),
  matchExpressions: z.array(Requirement).optional(),
});

/** Returns constraints that all hold where the selector matches. */
export function toTerms({ matchLabels = {}, matchExpressions = [] }: z.infer<typeof Selector> = {}): string[] {
  const equal = Object.entries(matchLabels).map(([key, value]) => `${key} == ${JSON.stringify(value)}`);
  const others = matchExpressions.map(({ key, operator, values = [] }) => {
    // Every comparison with a missing key is false, so one of these two is true exactly if it exists.
    const test = operator.endsWith("In")
      ? `${key} in ${JSON.stringify(values.join(","))}`
      : `${key} == 0 || ${key} != 0`;
    return operator === "In" || operator === "Exists" ? `(${test})` : `!(${test})`;
  });
  return [...equal, ...others];
}
