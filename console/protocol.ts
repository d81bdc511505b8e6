import type { ChangeRequest } from "../core/change/change-request.ts";
import type { Deployment } from "../core/documents/deployment/deployment.ts";
import type { FormatName } from "../core/documents/formats.ts";
import type { FollowedRollout, RolloutView } from "../core/rollout/view.ts";
import type { Action } from "../core/target/diff.ts";
import type { DeviceSummary } from "../core/views/device-view.ts";
import type { Counts, Outcome, Row } from "../core/wait/tracker.ts";
import type { Replies, RequestBody } from "../functions/api/routes.ts";

export type DeploymentBrief = Pick<Deployment, "name" | "where" | "devices" | "priority"> & {
  workloads: string[];
  /** The size of each wave, as written in the document. */
  waves: string[];
};

/** A snapshot of the fleet, shared by every page and tab. */
export type Overview = {
  /** Identifies this snapshot. */
  read: number;
  /** The number of the latest change. */
  head: number;
  devices: DeviceSummary[];
  deployments: DeploymentBrief[];
  rollouts: RolloutView[];
};

/** `data` is base64. If `document` is false, the file is not applied, but other files can refer to it, as to `.env`. */
export type Upload = { path: string; data: string; document: boolean };

/** The options of `drover apply`, named as its flags are. */
export type ApplyOptions = {
  format?: FormatName;
  device?: string[];
  where?: string;
  all?: boolean;
  name?: string;
  project?: string;
  profile?: string[];
  image?: string[];
  imagePrefix?: string;
  secret?: string[];
  retry?: boolean;
};

/** A change that the operator requests. The server parses any text in it with the same code as the CLI. */
export type Intent =
  | { type: "proposal"; proposal: ChangeRequest }
  | { type: "property"; device: string; key: string; text: string; list: boolean }
  | { type: "files"; files: Upload[]; options: ApplyOptions };

export type Plan = {
  id: string;
  documents: { kind: string; name: string; action: string; diff: string[] }[];
  effects: { action: Action; workload: string; why: string[]; devices: string[] }[];
  /** The running containers that would stop, as `device/workload`. */
  stops: string[];
  /** The deployments that would roll out in waves. */
  staged: string[];
  warnings: string[];
  refusals: string[];
  /** The deployments that match devices now, and would match none after the change. */
  emptied: string[];
};

/** `replanned` means that nothing was committed, because the fleet changed after planning. It carries the new plan. */
export type Confirmation = { type: "committed"; change: number; stored: boolean } | { type: "replanned"; plan: Plan };

/** The progress of a change. `outcome` is set once the wait has ended. */
export type WaitProgress = {
  outcome?: Outcome;
  counts: Partial<Counts>;
  /** If there are many workloads, only the most urgent ones are included. */
  rows: Row[];
  rollouts: FollowedRollout[];
};

export type ForwardedRoute = "query/device" | "query/why" | "query/history" | "query/logs";

/** The calls that the page makes to `drover ui`. Each is a POST to `/api/NAME`. */
export type Calls = { [R in ForwardedRoute]: { request: RequestBody<R>; reply: Replies[R] } } & {
  /** `has` identifies the snapshot that the page already has. If that is still current, the reply omits `overview`. */
  overview: {
    request: { has?: number; fresh?: boolean };
    reply: { overview?: Overview; ageMs: number; everyMs: number };
  };
  context: { request: Record<string, never>; reply: { url: string } };
  document: { request: { name: string }; reply: { yaml: string | null } };
  plan: { request: Intent; reply: Plan };
  confirm: { request: { id: string; allowEmpty: boolean }; reply: Confirmation };
  landing: { request: { id: string }; reply: WaitProgress };
};
