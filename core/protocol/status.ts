/** A device's status is the actual state that its agent reports. As in the spec, each section is a top-level field. */

import * as z from "zod";
import { DrainPolicy } from "../documents/workload/policies.ts";
import { limits } from "../util/limits.ts";
import { Count, ShortText, Version } from "./envelope.ts";
import { JobReport } from "./jobs.ts";
import { OperationReport } from "./operations.ts";
import { PullProgress } from "./pull-progress.ts";
import { ExitReason, ReasonCode } from "./reasons.ts";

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

/** True for the states that a workload leaves without anything else having to happen. */
export function isTransitional(state: WorkloadState): boolean {
  return state === "pending" || state === "pulling" || state === "starting" || state === "stopping";
}

export const HealthState = z.enum(["starting", "healthy", "unhealthy"]);

/** What the agent saved about a workload's last failure. The values of the workload's secrets are masked. */
export const FailureEvidence = z.object({
  /** When it failed, by the device's clock. */
  at: z.number(),
  /** The input hash of the container that failed. */
  hash: ShortText,
  /** Absent if the container did not exit, as when it failed its health check. */
  exitCode: z.int().optional(),
  /** The container's last lines of output. */
  logs: z.string().max(limits.failureTextLength).optional(),
  checkOutput: z.string().max(limits.failureTextLength).optional(),
});
export type FailureEvidence = z.infer<typeof FailureEvidence>;

/** Part of the row of a workload whose change the device is holding back. The row's own state is about that change. */
const Deferral = z.object({
  /** When the window opens that it waits for. It is absent if the device cannot trust its clock. */
  opensAt: z.number().optional(),
  /** The workload that stays in place meanwhile. */
  kept: z
    .object({
      hash: ShortText,
      state: WorkloadState.catch("pending"),
      reason: z.string().optional(),
      reasonCode: ReasonCode.optional().catch("Unknown"),
      failures: Count.optional(),
      /** These two are sent for a workload that is to be removed, because the control plane no longer has its settings. */
      drainPolicy: DrainPolicy.optional().catch(undefined),
      stopped: z.boolean().optional(),
    })
    .optional(),
});

export const WorkloadReport = z.object({
  name: ShortText,
  /** The input hash that the device is running, or is updating to. */
  hash: ShortText,
  /** The state is that of a container with older inputs, which a draining device does not replace. */
  outdated: z.boolean().optional(),
  /** A draining device has yet to carry out a `drover restart --pull`. */
  owesRestart: z.boolean().optional(),
  state: WorkloadState.catch("pending"),
  /** A message for people. `reasonCode` says the same for programs, if the state is waiting, retrying or failed. */
  reason: z.string().optional(),
  reasonCode: ReasonCode.optional().catch("Unknown"),
  /** The digest of the container's image. */
  digest: z.string().optional(),
  /** The image of the container that is running now, which may be an old one. It is null if none is running. */
  runningImage: z.string().nullish(),
  /** When podman started the running container, and when its last run ended, by the device's clock. */
  startedAt: z.number().optional(),
  exitedAt: z.number().optional(),
  /** Set once a pull has taken a few seconds. */
  pull: PullProgress.optional().catch(undefined),
  lastFailure: FailureEvidence.optional().catch(undefined),
  /** The number of consecutive failures. */
  failures: Count.optional(),
  /** How the last run ended, as a message and, unless the process simply exited, as a code. */
  exit: z.string().max(100).optional(),
  exitReason: ExitReason.optional().catch(undefined),
  restarts: Count.optional(),
  /** Changes each time that the container starts. */
  run: ShortText.optional(),
  /** How long the workload had been `Ready`, without a break, when it was last inspected. The clock is monotonic. */
  readyMs: Count.optional(),
  /** Set for a running container with a health check. It is `unhealthy` only if the agent will not restart it. */
  health: HealthState.optional().catch(undefined),
  /** Set while the workload blocks a drain. It is `failed` for a job that had to succeed and did not. */
  drain: z.enum(["waiting", "failed"]).optional().catch("waiting"),
  deferral: Deferral.optional().catch(undefined),
  job: JobReport.optional().catch(undefined),
  /** The features that the workload needs and this agent does not support. */
  lacks: z.array(z.string()).optional(),
});
export type WorkloadReport = z.infer<typeof WorkloadReport>;

/** Something that is wrong with the device itself. `section` names a section of the spec that the agent cannot apply. */
export const DeviceProblem = z.object({
  reason: ReasonCode.catch("Unknown"),
  message: z.string(),
  section: ShortText.optional(),
});
export type DeviceProblem = z.infer<typeof DeviceProblem>;

/**
 * An update that has not been confirmed. It is `healthy` if the answer to this report confirms it, and `suspended` while
 * its workloads are stopped on purpose. One that is still starting is not listed.
 */
export const UpdateReport = z.object({
  deployment: ShortText,
  id: Count,
  state: z.enum(["healthy", "suspended", "reverted"]),
  /** Says why the device reverted. */
  reason: z.string().max(300).optional(),
});
export type UpdateReport = z.infer<typeof UpdateReport>;

export const StatusSections = z.object({
  updates: z.array(UpdateReport).optional().catch(undefined),
  operations: z.array(OperationReport).max(20).optional().catch(undefined),
  /** The release of the agent that is running. */
  agentRelease: ShortText.optional(),
  /** The ID of the signing key that the agent has pinned. */
  signingKey: ShortText.optional(),
  /** The volumes that `wipe` asks for are gone. */
  wiped: z.boolean().optional(),
  /** What workloads have reported through the device API, without the prefix `reported.`. */
  reported: z.record(z.string(), z.unknown()).optional().catch(undefined),
  workloads: z.array(WorkloadReport),
  /** The agent has not been able to list its containers yet, so `workloads` may be incomplete. */
  unlisted: z.boolean().optional(),
});
export type StatusSections = z.infer<typeof StatusSections>;

export const DeviceStatus = StatusSections.extend({
  /** The revision and digest of the spec that the device has stored. The revision is 0 if it has none. */
  revision: Count,
  digest: ShortText,
  /** How long the agent has had this revision, by its monotonic clock. An agent that sends this also answers probes. */
  specMs: Count.optional(),
  /** The bytes that are free for images. A change of it alone causes no report. */
  diskFree: Count.optional().catch(undefined),
  /** The sections of the spec that the agent supports. */
  capabilities: z.array(ShortText).max(100).optional(),
  conditions: z.array(DeviceProblem).optional(),
  /** The messages of `conditions`, for release 0.1.0. */
  problems: z.array(z.string()).optional(),
});
export type DeviceStatus = z.infer<typeof DeviceStatus>;

export const ReportMessage = DeviceStatus.extend({
  v: Version,
  type: z.literal("report"),
  /** The agent picks a new nonce for each connection, and the control plane grants an epoch to it. */
  nonce: ShortText,
  epoch: Count.optional(),
  seq: Count,
  /** Requests an answer, and the spec if the device's is out of date. */
  sync: z.boolean().optional(),
  /** Requests an acknowledgment. The agent repeats the status until it gets one. */
  ack: z.boolean().optional(),
  /** The connection has a last will. */
  will: z.boolean().optional(),
  facts: z.record(z.string(), z.unknown()).optional(),
  /** Identifies the hardware, so that the control plane can tell clones of one identity apart. */
  machine: ShortText.optional(),
});
export type ReportMessage = z.infer<typeof ReportMessage>;
