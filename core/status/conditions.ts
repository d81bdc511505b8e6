/** Turns a device's target and status into conditions. Waits, rollouts and views all read these. */

import { type Classification, classifyWorkload } from "../protocol/condition.ts";
import { listCapabilities } from "../protocol/legacy-status.ts";
import type { UpdateSpec } from "../protocol/spec.ts";
import { requiredSections } from "../target/sections.ts";
import { findPlacement } from "../target/target.ts";
import { lastChangeTo } from "../target/target-state.ts";
import { plural } from "../util/text.ts";
import { countActiveClones } from "./clone-detection.ts";
import {
  acknowledgedStatus,
  currentStatus,
  type DeviceRecord,
  isInSync,
  lastStatus,
  type RecordedError,
} from "./device-record.ts";
import type { WorkloadStatus } from "./device-status.ts";

/** `since` is when the condition began, if the control plane knows that. */
export type Condition = Classification & { message: string; since?: number };

export type WorkloadConditions = {
  /** A `Blocked` condition, if something keeps the workload from being updated. Its old container may still run. */
  update?: Condition;
  /** How the workload is doing on the device. */
  run: Condition;
};

export type ConditionOptions = {
  /** Also accept the status of an old container that a draining device has not replaced. */
  includeOutdated?: boolean;
  /** Count the container's past restarts against it, as a rollout does for a container that it has created. */
  countRestarts?: boolean;
};

const blockReasons = {
  conflict: "Conflict",
  template: "TemplateUnresolved",
  secret: "SecretMissing",
  limit: "LimitExceeded",
  agent: "AgentTooOld",
} as const;

const blocked = ({ reason, message, since }: RecordedError): Condition => ({ type: "Blocked", reason, message, since });

/** False for a device that has not reported yet. */
export function lacksSection({ report }: DeviceRecord["status"], section: string): boolean {
  return report !== undefined && !listCapabilities(report).includes(section);
}

/** Returns the sections of the target that the device's agent does not support, going by its last report. */
export function unsupportedSections({ target, status: { report } }: Pick<DeviceRecord, "target" | "status">): string[] {
  const capabilities = listCapabilities(report);
  return requiredSections(target).filter((section) => !capabilities.includes(section));
}

/** Returns the condition that keeps the whole device from following its target, if there is one. */
export function deviceBlocker(record: DeviceRecord): Condition | undefined {
  if (record.error) return blocked(record.error);
  const reported = isInSync(record) && record.status.report?.conditions?.find(({ section }) => section !== undefined);
  if (reported) return blocked(reported);
  const missing = unsupportedSections(record);
  if (missing.length === 0) return undefined;
  return blocked({ reason: "UnsupportedSection", message: `its agent is too old for ${missing.join(", ")}` });
}

const refusalNoticeMs = 86_400_000;

/** Returns everything that is wrong with the device itself. */
export function deviceConditions(record: DeviceRecord, now: number): Condition[] {
  const conditions: Condition[] = [deviceBlocker(record) ?? []].flat();
  if (record.isStatusDamaged) {
    const message = `its stored status is damaged; "drover resync ${record.device.name}" has it report again`;
    conditions.push({ type: "Failed", reason: "StatusDamaged", message });
  }
  for (const update of listReverted(record))
    conditions.push({ type: "Failed", reason: "Reverted", message: `${update.deployment}: ${describeRevert(update)}` });
  const clones = countActiveClones(record.status.machineBinding, now);
  if (clones > 0) {
    const message = `its identity is also on ${plural(clones, "other machine")}, as after cloning a disk; enroll each under a name of its own`;
    conditions.push({ type: "Failed", reason: "DuplicateIdentity", message });
  }
  const { refusal } = record.status;
  if (refusal && now - refusal.at < refusalNoticeMs) {
    const message = `a message in its name was refused, because ${refusal.cause}`;
    conditions.push({ type: "Failed", reason: "ReportRefused", message, since: refusal.at });
  }
  for (const { section, ...problem } of record.status.report?.conditions ?? [])
    if (section === undefined) conditions.push({ type: "Failed", ...problem });
  return conditions;
}

export function reportedCondition(row: WorkloadStatus, countRestarts?: boolean): Condition {
  const classified = classifyWorkload(row, countRestarts);
  const cause = classified.type === "Failed" && row.state === "stopped" ? " while it was crashing" : "";
  return { ...classified, message: (row.reason ?? row.exit ?? row.state) + cause, since: row.since };
}

/** Returns the updates in the device's target that the device has reverted by itself, each with its reason. */
export function listReverted({ target, status }: DeviceRecord): (UpdateSpec & { reason: string })[] {
  return (target.updates ?? []).flatMap((update) => {
    const reported = status.report?.updates?.find(
      ({ deployment, id }) => deployment === update.deployment && id === update.id,
    );
    return reported?.state === "reverted" ? { ...update, reason: reported.reason ?? "" } : [];
  });
}

/** Returns a `Failed` condition if the device does not have this workload's update because it reverted. */
export function revertCondition(record: DeviceRecord, workload: string): Condition | undefined {
  const placement = findPlacement(record.target, workload);
  const name = placement?.deployment ?? lastChangeTo(record.target, workload)?.deployment ?? "";
  const update = listReverted(record).find(({ deployment, replaces }) => [deployment, ...replaces].includes(name));
  const row = lastStatus(record, workload);
  if (!update || row?.hash === placement?.resolved.hash) return undefined;
  return { type: "Failed", reason: "Reverted", message: describeRevert(update), since: row?.since };
}

export function describeRevert({ reason }: { reason: string }): string {
  return `the device reverted to its previous revision, because ${reason}`;
}

export function workloadConditions(
  record: DeviceRecord,
  workload: string,
  options: ConditionOptions = {},
): WorkloadConditions {
  const block = record.target.blocks.find((candidate) => candidate.workload === workload);
  const update = block && blocked({ reason: blockReasons[block.cause], message: block.reason });
  const reverted = revertCondition(record, workload);
  if (reverted) return { update, run: reverted };
  const row = (options.includeOutdated ? acknowledgedStatus : currentStatus)(record, workload);
  if (!row) {
    const since = lastChangeTo(record.target, workload)?.at;
    return {
      update,
      run: { type: "Progressing", reason: "Pending", message: "the device has not reported it yet", since },
    };
  }
  return { update, run: reportedCondition(row, options.countRestarts) };
}
