import { compareText } from "../util/records.ts";
import type { DeviceProgress, WorkloadProgress, WorkloadResult } from "./progress.ts";

export type Outcome = "done" | "failed" | "superseded" | "unfinished";
export type Row = WorkloadProgress & { device: string };
export type Counts = Record<WorkloadResult, number>;

/** What needs attention goes first, for when not all rows fit. */
export const urgency: WorkloadResult[] = [
  "failed",
  "blocked",
  "superseded",
  "pending",
  "offline",
  "draining",
  "stopped",
  "done",
];

const isSettled = ({ verdict }: WorkloadProgress): boolean => !["pending", "offline", "draining"].includes(verdict);

/** Follows one wait from poll to poll, and says when it is over and how. */
export class WaitTracker {
  readonly #devices = new Map<string, DeviceProgress>();

  /** `goneIsDone` is for a wait on whole devices, to which a workload that has left is one less to wait for. */
  constructor(
    private readonly requireAll: boolean,
    private readonly goneIsDone = false,
  ) {}

  /** Takes the answers about the devices in `asked`. True if a workload has settled since the last. */
  update(asked: readonly string[], answers: readonly DeviceProgress[]): boolean {
    const settled = (): number => this.#rows().filter(isSettled).length;
    const before = settled();
    const fresh = new Map(answers.map((answer) => [answer.device, answer]));
    for (const device of new Set([...asked, ...fresh.keys()])) {
      const answer = fresh.get(device) ?? { device, offline: false, busy: false, workloads: [] };
      const rows = new Map(answer.workloads.map((row) => [row.workload, row]));
      for (const old of this.#devices.get(device)?.workloads ?? []) {
        const row = rows.get(old.workload);
        // What had settled is no longer waited for, so it cannot be superseded or go offline.
        if (isSettled(old) && (!row || row.verdict === "superseded" || !isSettled(row))) rows.set(old.workload, old);
        else if (!row && this.goneIsDone)
          rows.set(old.workload, { ...old, verdict: "done", state: "removed", reason: "" });
        else if (!row) rows.set(old.workload, { ...old, verdict: "superseded", reason: "no longer placed there" });
      }
      this.#devices.set(device, { ...answer, workloads: [...rows.values()] });
    }
    return settled() > before;
  }

  #rows(): WorkloadProgress[] {
    return [...this.#devices.values()].flatMap(({ workloads }) => workloads);
  }

  devices(): DeviceProgress[] {
    return [...this.#devices.values()].sort((a, b) => compareText(a.device, b.device));
  }

  /** Every workload, in order of device. */
  listed(): Row[] {
    return this.devices().flatMap(({ device, workloads }) => workloads.map((row) => ({ device, ...row })));
  }

  /** The devices worth asking about again. Offline and draining ones only if the wait is for them too. */
  unsettled(): string[] {
    const isOpen = (row: WorkloadProgress): boolean => (this.requireAll ? !isSettled(row) : row.verdict === "pending");
    const open = this.devices().filter(({ busy, workloads }) => busy || workloads.some(isOpen));
    return open.filter(({ offline }) => this.requireAll || !offline).map(({ device }) => device);
  }

  counts(): Counts {
    const counts: Counts = {
      done: 0,
      failed: 0,
      offline: 0,
      stopped: 0,
      blocked: 0,
      draining: 0,
      pending: 0,
      superseded: 0,
    };
    for (const { verdict } of this.#rows()) counts[verdict]++;
    return counts;
  }

  isOver(): boolean {
    const { failed, blocked, superseded, offline } = this.counts();
    if (superseded > 0 || this.unsettled().length === 0) return true;
    // What waits for a failed workload would hold the command until its timeout, to the same end.
    const onlyWaiting = this.#rows().every(({ verdict, state }) => verdict !== "pending" || state === "waiting");
    const failedBeside = ({ workloads }: DeviceProgress): boolean =>
      workloads.every(({ verdict }) => verdict !== "pending") ||
      workloads.some(({ verdict }) => verdict === "failed" || verdict === "blocked");
    return (
      failed + blocked > 0 && onlyWaiting && this.devices().every(failedBeside) && !(this.requireAll && offline > 0)
    );
  }

  /** The outcome if the wait ended now. Failures in the `tolerated` deployments do not count. */
  outcome(tolerated: readonly string[] = []): Outcome {
    const { blocked, superseded } = this.counts();
    const failed = this.#rows().some(
      ({ verdict, deployment }) => verdict === "failed" && !tolerated.includes(deployment),
    );
    if (failed || blocked > 0) return "failed";
    if (superseded > 0) return "superseded";
    const devices = this.devices();
    const allOffline = devices.length > 0 && devices.every(({ offline }) => offline);
    return allOffline || this.unsettled().length > 0 ? "unfinished" : "done";
  }
}
