import type { Replies, RequestOf } from "../core/api/schemas.ts";
import type { ChangeRequest } from "../core/change/change-request.ts";
import type { Deployment } from "../core/documents/deployment/deployment.ts";
import type { FormatName } from "../core/documents/formats.ts";
import type { FollowedRollout, RolloutView } from "../core/rollout/view.ts";
import type { Action } from "../core/target/diff.ts";
import type { DeviceSummary } from "../core/views/device-view.ts";
import type { Counts, Outcome, Row } from "../core/wait/tracker.ts";

export type DeploymentBrief = Pick<Deployment, "name" | "where" | "devices" | "priority"> & {
  workloads: string[];
  /** The sizes of its waves, as the document spells them. */
  waves: string[];
};

/** One read of the fleet, which every page and tab shares. */
export type Overview = {
  /** Differs for each read. */
  read: number;
  /** The latest change. */
  head: number;
  devices: DeviceSummary[];
  deployments: DeploymentBrief[];
  rollouts: RolloutView[];
};

/** `data` is base64. One that is no `document` is only there for the others to name, as `.env` is. */
export type Upload = { path: string; data: string; document: boolean };

/** The flags of `drover apply`, under their own names. */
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

/** What the operator asks for. Text is read on the server, by the code that reads it for the CLI. */
export type Intent =
  | { type: "proposal"; proposal: ChangeRequest }
  | { type: "property"; device: string; key: string; text: string; list: boolean }
  | { type: "files"; files: Upload[]; options: ApplyOptions };

export type Plan = {
  id: string;
  documents: { kind: string; name: string; action: string }[];
  effects: { action: Action; workload: string; why: string[]; devices: string[] }[];
  /** The running containers that would stop, as `device/workload`. */
  stops: string[];
  /** The deployments that would go in waves. */
  staged: string[];
  warnings: string[];
  refusals: string[];
  /** The deployments that had devices, and would match none. */
  emptied: string[];
};

/** `replanned` has changed nothing: the fleet has moved, and this is what the change would do now. */
export type Confirmation = { type: "committed"; change: number; stored: boolean } | { type: "replanned"; plan: Plan };

/** How far a change is. It has an `outcome` once the wait is over. */
export type WaitProgress = {
  outcome?: Outcome;
  counts: Partial<Counts>;
  /** The most urgent, if they are many. */
  rows: Row[];
  rollouts: FollowedRollout[];
};

export type ForwardedRoute = "query/device" | "query/why" | "query/history" | "query/logs";

/** What the page can ask of `drover ui`, each as a POST to `/api/NAME`. */
export type Calls = { [R in ForwardedRoute]: { request: RequestOf<R>; reply: Replies[R] } } & {
  /** The reply has no overview if the page `has` that read already. */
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
