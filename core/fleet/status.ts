import type { ReportMessage, WorkloadReport } from "../protocol/messages.ts";
import { type Holder, isTwin, withMachine } from "./twins.ts";

/** `version` and `timestamp` are the broker's; `since` is the control plane's own clock. */
export type Presence = { online: boolean; version: number; timestamp: number; since: number };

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
  grant?: { nonce: string; epoch: number };
  report?: StoredReport;
  holder?: Holder;
};

/** IoT Core's version number starts again after about an hour offline. */
const versionsComparableMs = 10 * 60_000;

export function withPresence(status: Status, event: Presence): Status {
  const known = status.presence;
  if (known) {
    const elapsed = event.timestamp - known.timestamp;
    // A connection's two events share a version, and its end comes last.
    const byVersion = event.version - known.version || Number(known.online) - Number(event.online);
    if ((Math.abs(elapsed) > versionsComparableMs ? elapsed : byVersion) <= 0) return status;
  }
  return { ...status, presence: event };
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
    // From the control plane's clock, so that none is granted twice after a restore of the table.
    const epoch = Math.max((grant?.epoch ?? 0) + 1, Math.floor(now));
    return { ...status, holder, grant: { nonce: report.nonce, epoch } };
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
  return { ...status, report: { epoch: grant.epoch, seq, revision, digest, at: now, workloads, problems, unlisted } };
}

type Revision = { revision: number; digest: string };

/** `diverged` is a device that is ahead, or level with other content, as after a restore of the table. */
export function standing(held: Revision | undefined, target: Revision): "current" | "behind" | "diverged" {
  if (!held || held.revision < target.revision) return "behind";
  return held.revision === target.revision && held.digest === target.digest ? "current" : "diverged";
}
