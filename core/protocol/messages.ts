import * as z from "zod";
import { Drain } from "../target/orders.ts";
import { LogChunk, LogRequest } from "./logs.ts";

/** Rises only for a change that an older reader could not ignore. Unknown fields and types are ignored. */
export const protocolVersion = 1;

const v = z.literal(protocolVersion);
const count = z
  .int()
  .min(0)
  .max(2 ** 48);
const token = z.string().max(64);

/** `inputs`, `settings` and `order` stay unread until the agent knows that it has all that the workload `needs`. */
export const WireWorkload = z.object({
  name: token,
  hash: token,
  needs: z.array(z.string()),
  inputs: z.unknown(),
  settings: z.unknown(),
  order: z.unknown().optional(),
  /** Only says which workloads pull together, so it is no part of the digest. */
  deployment: token.optional(),
});
export type WireWorkload = z.infer<typeof WireWorkload>;

export const TargetMessage = z.object({
  v,
  type: z.literal("target"),
  revision: count,
  digest: token,
  workloads: z.array(WireWorkload),
  drain: Drain.optional(),
  /** The values, in base64, of the secrets that its workloads use, by version. */
  secrets: z.record(z.string(), z.string()).optional(),
  /** The registries that it can ask for a login to, each with a mark that changes when the login does. */
  logins: z.record(z.string(), z.string()).optional(),
});
export type TargetMessage = z.infer<typeof TargetMessage>;

/** A slice of a target that is too large for one message. `data` is base64, and `id` the digest of all slices. */
export const PartMessage = z.object({
  v,
  type: z.literal("part"),
  id: token,
  index: count,
  count: z.int().min(1).max(128),
  data: z.string(),
});
export type PartMessage = z.infer<typeof PartMessage>;

/** The cloud's answer to a report that asked for one. `current` says that it stored the report and has nothing newer. */
export const AnswerMessage = z.object({
  v,
  type: z.literal("answer"),
  nonce: token,
  epoch: count,
  current: z.boolean(),
  /** Acknowledges the report with this sequence number, or none if it is 0. Release 0.1.0 leaves it out. */
  seq: count.optional(),
  /** Another machine has this identity, and had it first. */
  twin: z.boolean().optional(),
});
export type AnswerMessage = z.infer<typeof AnswerMessage>;

const LoginRequest = z.object({ v, type: z.literal("login"), registry: z.string().max(300) });
/** `auth` is base64 of `user:password`, and absent if the control plane has none. */
const LoginMessage = LoginRequest.extend({ auth: z.string().optional() });
const DependenciesRequest = z.object({ v, type: z.literal("dependencies"), workload: token, hash: token });
/** `met` are those of its dependencies on other devices that hold. */
const DependenciesMessage = DependenciesRequest.extend({ met: z.array(z.string()) });
const LogsMessage = LogRequest.extend({ v, type: z.literal("logs") });

export const CloudMessage = z.discriminatedUnion("type", [
  DependenciesMessage,
  TargetMessage,
  PartMessage,
  AnswerMessage,
  LogsMessage,
  LoginMessage,
]);
export type CloudMessage = z.infer<typeof CloudMessage>;

export const WorkloadState = z.enum([
  "pending",
  "waiting",
  "pulling",
  "starting",
  "running",
  "retrying",
  "succeeded",
  "failed",
  "stopping",
  "stopped",
]);
export type WorkloadState = z.infer<typeof WorkloadState>;

/** States that end by themselves. */
export function isPassing(state: WorkloadState): boolean {
  return state === "pending" || state === "pulling" || state === "starting" || state === "stopping";
}

/** From here on, a workload that is retrying has failed as far as a wait is concerned. */
export const failuresInARow = 3;

export const unhealthyExit = "failed its health check";

export const WorkloadReport = z.object({
  name: token,
  /** The inputs that the state is about, or that the device is to catch up with. */
  hash: token,
  /** The state is that of a container with older inputs, which a draining device does not replace. */
  outdated: z.boolean().optional(),
  state: WorkloadState.catch("pending"),
  reason: z.string().optional(),
  /** Of the image that runs. */
  digest: z.string().optional(),
  /** Failures in a row. */
  failures: count.optional(),
  /** How its last run ended, and how often it has been restarted, with these inputs. */
  exit: z.string().max(100).optional(),
  restarts: count.optional(),
  /** Differs for each start of a container. */
  run: token.optional(),
  /** Of a running container that has a check. It is `unhealthy` only if it will not be restarted for that. */
  health: z.enum(["starting", "healthy", "unhealthy"]).optional().catch(undefined),
  /** Set while the workload holds up a drain: for now, or as a job that had to succeed and did not. */
  drain: z.enum(["waiting", "failed"]).optional().catch("waiting"),
  /** Features that the workload needs and this agent lacks. */
  lacks: z.array(z.string()).optional(),
});
export type WorkloadReport = z.infer<typeof WorkloadReport>;

export const ReportMessage = z.object({
  v,
  type: z.literal("report"),
  /** Chosen by the agent for each connection. The cloud grants an epoch to a nonce. */
  nonce: token,
  epoch: count.optional(),
  seq: count,
  /** Asks for an answer, and for the target if the device is behind. */
  sync: z.boolean().optional(),
  /** Asks for an acknowledgement. The agent repeats the status until it gets one. */
  ack: z.boolean().optional(),
  /** The connection has a last will. */
  will: z.boolean().optional(),
  /** The target that the device holds; 0 if it has none. */
  revision: count,
  digest: token,
  facts: z.record(z.string(), z.unknown()).optional(),
  /** Differs between machines that share an identity. */
  machine: token.optional(),
  /** What is wrong with the device itself. */
  problems: z.array(z.string()).optional(),
  /** The agent has yet to get a listing from podman, so there may be containers that have no row. */
  unlisted: z.boolean().optional(),
  workloads: z.array(WorkloadReport),
});
export type ReportMessage = z.infer<typeof ReportMessage>;

/** The MQTT last will. The broker publishes it on the report topic when the connection with this nonce ends. */
export const WillMessage = z.object({ v, type: z.literal("will"), nonce: token });
export type WillMessage = z.infer<typeof WillMessage>;

export const DeviceMessage = z.discriminatedUnion("type", [
  WillMessage,
  DependenciesRequest,
  LoginRequest,
  ReportMessage,
  LogChunk.extend({ v, type: z.literal("log") }),
]);
export type DeviceMessage = z.infer<typeof DeviceMessage>;
