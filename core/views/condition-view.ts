import * as z from "zod";
import { ConditionType } from "../protocol/condition.ts";
import { ReasonCode } from "../protocol/reasons.ts";
import type { Condition } from "../status/conditions.ts";

export const ConditionView = z.object({
  type: ConditionType,
  reason: ReasonCode,
  message: z.string(),
  since: z.string().nullable(),
});
export type ConditionView = z.infer<typeof ConditionView>;

export function conditionView({ since, ...condition }: Condition): ConditionView {
  return { ...condition, since: since === undefined ? null : new Date(since).toISOString() };
}
