/**
 * Collects the evidence of one workload's last failure.
 *
 * A rollout acts on the first report of a failure, and may then remove the container with its logs. That report is
 * therefore held back until the logs have been read, or for a few seconds at most. The later crashes of the same loop hold
 * nothing back, and share one read of the logs in each interval.
 */
import { classifyWorkload } from "../../../core/protocol/condition.ts";
import type { FailureEvidence } from "../../../core/protocol/status.ts";
import { errorMessage } from "../../../core/util/errors.ts";
import type { WorkerStatus } from "../planner/types.ts";
import type { WorkerDeps } from "../worker-deps.ts";
import type { Failure } from "./find-failure.ts";
import type { KnownSecrets } from "./known-secrets.ts";

const maxHoldMs = 4000;
const crashIntervalMs = 30_000;

/** Returns a status that counts neither for nor against the workload. */
function undecided(status: WorkerStatus): WorkerStatus {
  const { hash, digest, outdated, drain, health } = status;
  if (health === "unhealthy") return { ...status, health: "starting" };
  return { hash, digest, outdated, state: "stopping", drain: drain && "waiting" };
}

export class FailureRecorder {
  #evidence: FailureEvidence | undefined;
  #lastKey: string | undefined;
  /** The read of the logs that is in progress. */
  #capture: AbortController | undefined;
  #hold: { hash: string; timer: NodeJS.Timeout } | undefined;
  /** Set for an interval after the logs of a crash were read. `latest` is the last crash since then. */
  #pause: { after: Failure; timer: NodeJS.Timeout; latest?: Failure } | undefined;

  constructor(
    private readonly deps: Pick<WorkerDeps, "engine" | "log">,
    private readonly secrets: KnownSecrets,
    private readonly onChange: () => void,
  ) {}

  /** `before` is the status from before the failure was found. */
  observe(failure: Failure | undefined, before: WorkerStatus | undefined): void {
    const isNew = failure?.key !== this.#lastKey;
    this.#lastKey = failure?.key;
    if (!failure || !isNew) return;
    const pause = this.#pause;
    if (pause && failure.isCrash && pause.after.container.id === failure.container.id) {
      // An inspection can show a restart before podman's events have given the exit code.
      const addsExitCode = pause.after.evidence.exitCode === undefined && failure.evidence.exitCode !== undefined;
      pause.latest = failure;
      if (!addsExitCode) return;
    }
    const { hash } = failure.evidence;
    // A container can fail its check again sooner than its logs are read, and must not start that read over each time.
    if (this.#hold?.hash === hash && failure.evidence.checkOutput && this.#evidence?.checkOutput) return;
    const isReported = this.#evidence?.hash === hash && before && classifyWorkload(before).type === "Failed";
    if (!isReported) this.#holdReport(hash);
    void this.#record(failure);
  }

  /** Returns the status to report, with the evidence. */
  addTo(status: WorkerStatus): WorkerStatus {
    const isHeld = this.#hold !== undefined && (this.#hold.hash === status.hash || status.outdated);
    if (!isHeld) return { ...status, lastFailure: this.#evidence };
    return status.state === "pending" ? status : undecided(status);
  }

  stop(): void {
    this.#capture?.abort();
    clearTimeout(this.#hold?.timer);
    clearTimeout(this.#pause?.timer);
  }

  #holdReport(hash: string): void {
    const timer = this.#hold?.timer ?? setTimeout(() => this.#releaseReport(), maxHoldMs);
    this.#hold = { hash, timer };
  }

  #releaseReport(): void {
    clearTimeout(this.#hold?.timer);
    this.#hold = undefined;
    this.onChange();
  }

  #pauseAfter(failure: Failure): void {
    clearTimeout(this.#pause?.timer);
    const resume = (): void => {
      const latest = this.#pause?.latest;
      this.#pause = undefined;
      if (latest) void this.#record(latest);
    };
    this.#pause = failure.isCrash ? { after: failure, timer: setTimeout(resume, crashIntervalMs) } : undefined;
  }

  async #record(failure: Failure): Promise<void> {
    this.#pauseAfter(failure);
    this.#capture?.abort();
    const capture = new AbortController();
    this.#capture = capture;
    // This much is reported if the logs take too long.
    if (this.#hold) this.#evidence = failure.evidence;
    const logs = await this.#readLogs(failure, capture.signal);
    if (capture.signal.aborted) return;
    // The container may have been removed by now, and an earlier crash with its logs says more than this one without.
    if (logs !== undefined || !this.#evidence?.logs) this.#evidence = { ...failure.evidence, logs: logs || undefined };
    this.#releaseReport();
  }

  async #readLogs({ container, isCrash, evidence }: Failure, signal: AbortSignal): Promise<string | undefined> {
    const tail = this.secrets.newTail(container);
    if (!tail) return undefined;
    try {
      const until = isCrash ? evidence.at : undefined;
      await this.deps.engine.readLastLogs(container, until, (chunk) => tail.push(chunk), signal);
      return tail.text();
    } catch (error) {
      if (!signal.aborted) this.deps.log(`${container.workload}: could not read its logs: ${errorMessage(error)}`);
      return undefined;
    }
  }
}
