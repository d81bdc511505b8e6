/** The parts that several routes share. `functions/api/routes.ts` has the routes themselves. */

import * as z from "zod";
import { DeploymentEdit, EntryEdit, Scope } from "../catalog/change.ts";
import { ChangeNote } from "../catalog/change-note.ts";
import { ChangeRequest } from "../change/change-request.ts";
import { TermCheck } from "../constraint/term-check.ts";
import { Properties } from "../constraint/values.ts";
import { RolloutPolicy } from "../documents/deployment/rollout-policy.ts";
import { perCollection } from "../documents/kinds.ts";
import { OperatorProperties } from "../documents/properties.ts";
import { HistoryEntry } from "../explain/history.ts";
import { TokenEvent } from "../explain/token-event.ts";
import { DevicePlan } from "../plan/device-plan.ts";
import { DocumentDiff } from "../plan/document-diffs.ts";
import { Guards } from "../plan/guards.ts";
import { LogRequest } from "../protocol/logs.ts";
import { OperationKind } from "../protocol/operations.ts";
import { RolloutSummary } from "../rollout/view.ts";
import { errorCodes } from "../util/errors.ts";
import { ConstraintText, Name } from "../validation/scalars.ts";
import { DeviceProgress } from "../wait/progress.ts";
import { WaitSpec } from "../wait/wait-spec.ts";

export const paging = { page: z.string().optional().describe("The `next` of the previous reply.") };

export const DeviceSelection = z.strictObject({
  ...paging,
  devices: z.array(Name).optional(),
  where: ConstraintText.optional(),
});
export type DeviceSelection = z.infer<typeof DeviceSelection>;

export type Page<T> = { items: T[]; next?: string };

export type CheckedPage<T> = Page<T> & { terms?: TermCheck[] };

export function pageSchema<T extends z.ZodType>(
  item: T,
): z.ZodObject<{ items: z.ZodArray<T>; next: z.ZodOptional<z.ZodString> }> {
  return z.object({ items: z.array(item), next: z.string().optional() });
}

export const termChecks = {
  terms: z
    .array(TermCheck)
    .optional()
    .describe("For each term of a `where`, whether the devices on this page have a property that it can compare."),
};

export const PlanRequest = z.strictObject({
  ...paging,
  proposal: ChangeRequest,
  grouped: z.boolean().optional().describe("Return `groups` instead of `items`, and leave `devices` empty."),
  images: z.boolean().optional().describe("Say for each device which images it would pull, and which it has."),
});
export type PlanRequest = z.infer<typeof PlanRequest>;

export const PlanReply = pageSchema(DevicePlan).extend({
  ...termChecks,
  groups: z
    .array(z.object({ plan: DevicePlan, devices: z.array(z.string()) }))
    .optional()
    .describe("Each plan, with the devices that have it."),
  head: z.number().describe("The change that the plan was made against."),
  deployments: z.array(DeploymentEdit),
  devices: z.array(z.object({ name: z.string(), type: z.string() })),
  secret: EntryEdit.optional(),
  ...perCollection(() => z.array(EntryEdit).optional()),
  diffs: z.array(DocumentDiff).describe("The edited fields of each document, with both values."),
  warnings: z.array(z.string()).describe("The warnings that are about no single device."),
  rejected: z
    .array(z.string())
    .optional()
    .describe("The deployments that would return to a revision that failed and was rolled back."),
  staged: z.array(z.string()).describe("The deployments that would be rolled out in waves."),
  steered: z
    .array(
      RolloutSummary.pick({ deployment: true, kind: true, secret: true, workload: true }).extend({
        action: z.string(),
      }),
    )
    .optional()
    .describe("The rollouts that would be paused, resumed or aborted."),
  capabilities: z
    .array(z.string())
    .optional()
    .describe("The optional fields that this control plane accepts in a plan or a change. Send no others."),
});
export type PlanReply = z.infer<typeof PlanReply>;

export const CommitChangeRequest = z.strictObject({
  proposal: ChangeRequest,
  id: z.string().min(8).max(64).describe("An idempotency key. A request that is repeated with it commits once."),
  after: z.int().min(0).describe("The number of a change from before the first attempt, such as a plan's `head`."),
  exactly: z.boolean().optional().describe("Refuse, with status 409, if any change has been committed since `after`."),
  guards: Guards.optional(),
  ...ChangeNote.shape,
  value: z
    .base64()
    .optional()
    .describe("The value for `set-secret`. It is outside `proposal`, so that plans never see it."),
});
export type CommitChangeRequest = z.infer<typeof CommitChangeRequest>;

export const OperationRequest = CommitChangeRequest.pick({ id: true, message: true }).extend({
  kind: OperationKind,
  after: CommitChangeRequest.shape.after.optional(),
  devices: z.array(Name).min(1).optional(),
  where: ConstraintText.optional().describe("With neither `devices` nor `where`, it is for every device."),
  policy: RolloutPolicy.pick({ waves: true, soak: true, lostAfter: true, deadline: true }).optional(),
  script: z
    .base64()
    .optional()
    .describe("For `agent`, the script, compressed with gzip. By default it is the control plane's own release."),
  drain: z.boolean().optional().describe("For `reboot`, each device is drained first."),
  dryRun: z.boolean().optional(),
  ...paging,
});
export type OperationRequest = z.infer<typeof OperationRequest>;

/** What to wait for after a change, and on which devices. */
export const WaitTarget = z.object({
  watch: WaitSpec,
  scope: Scope,
  operation: z.int().optional().describe("The operation that the change is a step of."),
});
export type WaitTarget = z.infer<typeof WaitTarget>;

export const ProgressRequest = z.strictObject({
  ...paging,
  devices: z.array(Name).optional(),
  watch: WaitSpec,
  settleMs: z.number().min(0),
  hold: z
    .strictObject({ writes: z.int(), ms: z.int().min(0).max(10_000) })
    .optional()
    .meta({ deprecated: true, description: "Ignored." }),
});
export type ProgressRequest = z.infer<typeof ProgressRequest>;

export const ProgressReply = pageSchema(DeviceProgress).extend({
  reconciled: z.boolean().describe("Every shard has processed the change."),
  at: z.number().optional().describe("When the devices were read, for `query/activity`."),
  writes: z.number().optional().meta({ deprecated: true, description: "Never sent." }),
});
export type ProgressReply = z.infer<typeof ProgressReply>;

export const ActivityRequest = z.strictObject({
  ...paging,
  since: z.number().describe("The `at` of an earlier reply. The list starts some seconds before that, as it can lag."),
});
export type ActivityRequest = z.infer<typeof ActivityRequest>;

export const ActivityReply = pageSchema(
  z.object({
    device: z.string(),
    part: z.enum(["device", "failure", "status", "target"]),
    stamp: z.string().describe("Identifies one write of that part of the device's record."),
    at: z.number().describe("When it was written."),
    inTransition: z
      .array(z.string())
      .describe("Some workloads that this status shows as pending, pulling, starting or stopping, with nothing wrong."),
  }),
).extend({
  at: z.number(),
  head: z.number().describe("The latest change."),
  complete: z.boolean().describe("False if the table lacks its index, so that any device may have changed."),
});
export type ActivityReply = z.infer<typeof ActivityReply>;

export const Retention = z.object({
  retentionMs: z.number().nullable().describe("Null means that history is kept forever."),
});
export type Retention = z.infer<typeof Retention>;

export const HistoryRequest = z.strictObject({
  ...paging,
  kind: HistoryEntry.shape.acts.element.shape.kind.optional(),
  name: Name.optional(),
});
export type HistoryRequest = z.infer<typeof HistoryRequest>;

export const HistoryReply = pageSchema(HistoryEntry).extend({
  tokenEvents: z
    .array(TokenEvent)
    .describe("The tokens created or revoked among these changes, newest first. It is empty for a `kind` or a `name`."),
});
export type HistoryReply = z.infer<typeof HistoryReply>;

export const LogsRequest = z.strictObject({ ...LogRequest.shape, device: Name, workload: Name });
export type LogsRequest = z.infer<typeof LogsRequest>;

export const TokenRequest = z.strictObject({
  uses: z.int().min(1).optional(),
  ttlMs: z.int().min(1),
  device: z
    .string()
    .regex(/^[\w*-]{1,63}$/, "must be a device's name, in which * stands for any text")
    .optional(),
  replace: z.boolean().optional(),
  properties: OperatorProperties.optional(),
});
export type TokenRequest = z.infer<typeof TokenRequest>;

export const TokenView = z.object({
  id: z.string(),
  expires: z.string(),
  uses: z.number(),
  used: z.number(),
  device: z.string().nullable(),
  replace: z.boolean(),
  properties: Properties,
  by: z.string(),
});
export type TokenView = z.infer<typeof TokenView>;

export const SecretView = z.object({
  name: z.string(),
  version: z.string(),
  updated: z.string(),
  by: z.string(),
  registry: z.string().nullable(),
});
export type SecretView = z.infer<typeof SecretView>;

export const ErrorReply = z.object({ error: z.string(), code: z.enum(errorCodes) });
export type ErrorReply = z.infer<typeof ErrorReply>;
