import * as z from "zod";
import type { Change, DeploymentEdit, Scope } from "../catalog/change.ts";
import type { DeviceEdit } from "../catalog/device-edit.ts";
import { ChangeRequest } from "../change/change-request.ts";
import type { Properties } from "../constraint/values.ts";
import type { Deployment } from "../documents/deployment/deployment.ts";
import type { DrainRule } from "../documents/drain-rule/drain-rule.ts";
import { OperatorProperties } from "../documents/properties.ts";
import type { HistoryEntry } from "../explain/history.ts";
import type { Why } from "../explain/why.ts";
import type { DevicePlan } from "../plan/device-plan.ts";
import { type LogChunk, LogRequest } from "../protocol/logs.ts";
import type { RolloutView } from "../rollout/view.ts";
import { ConstraintText, Name } from "../validation/scalars.ts";
import type { DeviceDetail, DeviceSummary, DeviceView } from "../views/device-view.ts";
import type { WorkloadView } from "../views/workload-view.ts";
import type { DeviceProgress } from "../wait/progress.ts";
import { WaitSpec } from "../wait/wait-spec.ts";

const paging = { page: z.string().optional() };
const selection = { ...paging, devices: z.array(Name).optional(), where: ConstraintText.optional() };

/** The operators' API. Each route is a POST; those under `query/` change nothing, so that IAM can tell them apart. */
export const requests = {
  "query/devices": z.strictObject(selection),
  "query/workloads": z.strictObject({ ...selection, deployment: Name.optional() }),
  "query/fleet": z.strictObject(selection),
  "query/device": z.strictObject({ name: Name }),
  "query/deployments": z.strictObject({ ...paging, names: z.array(Name).optional() }),
  "query/plan": z.strictObject({ ...paging, proposal: ChangeRequest }),
  "query/progress": z.strictObject({
    ...paging,
    devices: selection.devices,
    watch: WaitSpec,
    settleMs: z.number().min(0),
    hold: z.strictObject({ writes: z.int(), ms: z.int().min(0).max(10_000) }).optional(),
  }),
  "query/why": z.strictObject({ device: Name, workload: Name }),
  "query/history": z.strictObject({
    ...paging,
    kind: z.enum(["Deployment", "Device", "Secret"]).optional(),
    name: Name.optional(),
  }),
  "query/change": z.strictObject({ change: z.int().min(0) }),
  "query/rollouts": z.strictObject({ names: z.array(Name).optional() }),
  "query/rules": z.strictObject(paging),
  "query/secrets": z.strictObject(paging),
  "query/tokens": z.strictObject(paging),
  "tokens/revoke": z.strictObject({ id: z.string().regex(/^[0-9a-f]{12}$/, 'must be an id from "drover token list"') }),
  "query/logs": z.strictObject({ ...LogRequest.shape, device: Name, workload: Name }),
  changes: z.strictObject({
    proposal: ChangeRequest,
    /** With `id` and `after`, a change number from before the first try, a repeated request commits once. */
    id: z.string().min(8).max(64),
    after: z.int().min(0),
    /** Refuses, with 409, if any change has come after `after`. */
    exactly: z.boolean().optional(),
    /** Of a secret that is set. It is beside the proposal, which also goes into plans. */
    value: z.base64().optional(),
  }),
  resync: z.strictObject({ ...paging, devices: selection.devices }),
  tokens: z.strictObject({
    uses: z.int().min(1).optional(),
    ttlMs: z.int().min(1),
    device: z
      .string()
      .regex(/^[\w*-]{1,63}$/, "must be a device's name, in which * stands for any text")
      .optional(),
    replace: z.boolean().optional(),
    properties: OperatorProperties.optional(),
  }),
};

/** `next` is the `page` of the following request. */
export type Page<T> = { items: T[]; next?: string };

export type TokenView = {
  id: string;
  expires: string;
  uses: number;
  used: number;
  device: string | null;
  replace: boolean;
  properties: Properties;
  by: string;
};
export type SecretView = { name: string; version: string; updated: string; by: string; registry: string | null };

type Watched = { watch: WaitSpec; scope: Scope };

export type Replies = {
  "query/devices": Page<DeviceView>;
  "query/workloads": Page<WorkloadView>;
  /** Devices and their workloads in one read. `head` is the latest change. */
  "query/fleet": Page<DeviceSummary> & { head: number };
  "query/device": DeviceDetail;
  "query/deployments": Page<Deployment>;
  "query/plan": Page<DevicePlan> & {
    /** The change that the plan was made against. */
    head: number;
    deployments: DeploymentEdit[];
    devices: Pick<DeviceEdit, "name" | "type">[];
    secret?: Change["secret"];
    rules?: Change["rules"];
    /** The deployments that would go in waves. */
    staged: string[];
  };
  /** `reconciled` says that every shard has finished the change. With `writes`, the next request may ask for a `hold`. */
  "query/progress": Page<DeviceProgress> & { reconciled: boolean; writes?: number };
  "query/logs": { chunks: LogChunk[]; offline: boolean };
  changes: Watched;
  /** The names of the devices that were sent their targets. */
  resync: Page<string>;
  tokens: TokenView & { token: string };
  "tokens/revoke": TokenView;
  "query/tokens": Page<TokenView>;
  "query/why": Why;
  "query/history": Page<HistoryEntry>;
  "query/change": Watched;
  "query/rollouts": { items: RolloutView[] };
  "query/rules": Page<DrainRule>;
  "query/secrets": Page<SecretView>;
};

export type Route = keyof Replies;
export type RequestOf<R extends Route> = z.infer<(typeof requests)[R]>;
export type ErrorReply = { error: string };
