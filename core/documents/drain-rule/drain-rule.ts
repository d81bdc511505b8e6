import * as z from "zod";
import { ConstraintText, Name } from "../../validation/scalars.ts";
import { apiVersion, type DocumentKind } from "../document-kind.ts";
import { DrainPolicy } from "../workload/policies.ts";

/** Sets the drain policy of workloads without restarting them. Without `where` or `labels`, it applies to all. */
export const DrainRule = z.strictObject({
  apiVersion: z.literal(apiVersion),
  kind: z.literal("DrainRule"),
  name: Name,
  where: ConstraintText.optional(),
  labels: ConstraintText.optional(),
  drain: DrainPolicy.optional(),
  stopOrder: z.int().optional(),
});
export type DrainRule = z.infer<typeof DrainRule>;

export const drainRuleKind = {
  kind: "DrainRule",
  noun: "drain rule",
  schema: DrainRule,
  collection: "rules",
  columns: {
    DRAIN: (rule) => rule.drain ?? "stop",
    ORDER: (rule) => rule.stopOrder ?? 0,
    WORKLOADS: (rule) => rule.labels ?? "all",
    DEVICES: (rule) => rule.where ?? "all",
  },
} as const satisfies DocumentKind<DrainRule>;
