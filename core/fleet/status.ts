import type { Enrolment } from "../model/device.ts";
import type { ReportMessage, WorkloadReport } from "../protocol/messages.ts";
import { type Presence, withFreshReport } from "./presence.ts";
import { type Holder, isTwin, withMachine } from "./twins.ts";

/** `since` is when the control plane first heard of this state, as device clocks are wrong. */
export type WorkloadStatus = WorkloadReport & { since: number };

export type StoredReport = {
  epoch: number;
  seq: number;
  revision: number;
  digest: string;
  at: number;
  workloads: WorkloadStatus[];
  problems?: string[];
  unlisted?: boolean;
};

/** What the control plane has heard from a device, and of it. */
export type Status = {
  presence?: Presence;
  /** `ended` is set once the connection is thought to have ended. */
  grant?: { nonce: string; epoch: number; ended?: boolean };
  report?: StoredReport;
  holder?: Holder;
};

/** Epochs come from the control plane's clock, so that none is granted twice after a restore of the table. */
function withNewGrant(status: Status, nonce: string, now: number): Status {
  return { ...status, grant: { nonce, epoch: Math.max((status.grant?.epoch ?? 0) + 1, Math.floor(now)) } };
}

export function holdsGrant({ grant }: Status, report: ReportMessage): boolean {
  return grant !== undefined && grant.nonce === report.nonce && grant.epoch === report.epoch;
}

/**
 * Stores a report only if it holds the latest grant. Any other may be a late one from a dead connection, so it
 * only earns its nonce a new epoch; an agent that is alive then reports again under that.
 */
export function withReport(status: Status, report: ReportMessage, now: number): Status {
  const { grant, report: stored } = status;
  if (!grant || !holdsGrant(status, report)) {
    if (grant?.nonce === report.nonce) return status;
    const holder = report.machine === undefined ? status.holder : withMachine(status.holder, report.machine, now);
    if (isTwin(holder, report.machine)) return { ...status, holder };
    return withNewGrant({ ...status, holder }, report.nonce, now);
  }
  if (stored?.epoch === grant.epoch && stored.seq >= report.seq) return status;
  const known = new Map(stored?.workloads.map((row) => [row.name, row]));
  const workloads = report.workloads.map((row) => {
    const old = known.get(row.name);
    const unchanged =
      old?.hash === row.hash && old.outdated === row.outdated && old.state === row.state && old.run === row.run;
    return { ...row, since: unchanged ? old.since : now };
  });
  const { seq, revision, digest, unlisted } = report;
  const problems = report.problems?.slice(0, 10);
  const next = {
    ...status,
    report: { epoch: grant.epoch, seq, revision, digest, at: now, workloads, problems, unlisted },
  };
  // The report may have been overtaken by the end of its connection. A live agent reports again under a new epoch.
  return grant.ended ? withNewGrant(next, report.nonce, now) : withFreshReport(next, report, now);
}

/** Drops what was heard before the device's current enrollment, because it describes another machine. */
export function sinceEnrolment(status: Status, enrolment: Enrolment | undefined): Status {
  const isOld = (time: number | undefined): boolean => time !== undefined && time < (enrolment?.at ?? 0);
  const current = isOld(status.report?.at) ? { ...status, report: undefined } : status;
  return isOld(status.holder?.heardAt) ? { ...current, holder: undefined } : current;
}

type Revision = { revision: number; digest: string };

/** `diverged` is a device that is ahead, or level with other content, as after a restore of the table. */
export function standing(held: Revision | undefined, target: Revision): "current" | "behind" | "diverged" {
  if (!held || held.revision < target.revision) return "behind";
  return held.revision === target.revision && held.digest === target.digest ? "current" : "diverged";
}
