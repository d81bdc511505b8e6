import { setTimeout as delay } from "node:timers/promises";
import { defaultHealthcheck } from "../../../core/documents/workload/policies.ts";
import { errorMessage } from "../../../core/util/errors.ts";
import { capTimerDelay } from "../../host/timers.ts";
import type { WorkloadCheckpoint } from "../checkpoint/checkpoint.ts";
import { type Container, runId } from "../container.ts";
import type { Healthcheck } from "../desired.ts";
import type { WorkerDeps } from "../worker-deps.ts";
import { afterCheck, type Health, initialHealth, nextCheckIn } from "./health.ts";

type MonitoredRun = { id: string; health: Health; cancel: AbortController };

/** Runs the health checks of one workload. The agent schedules them itself, because podman needs systemd timers to. */
export class HealthMonitor {
  #run: MonitoredRun | undefined;

  constructor(
    private readonly deps: Pick<WorkerDeps, "engine" | "host">,
    private readonly onChange: (container: Container, health: Health) => void,
  ) {}

  /** The health of the current run, if it is being checked. */
  get health(): Health | undefined {
    return this.#run?.health;
  }

  /** Starts checking each new run of the container, and stops when the run ends or has no health check. */
  sync(
    container: Container | undefined,
    checkpoint: WorkloadCheckpoint | undefined,
    check: Healthcheck | undefined,
  ): void {
    const isCheckable = check !== undefined && container?.state === "running" && checkpoint?.phase === "running";
    if (!isCheckable || this.#run?.id !== runId(container)) this.stop();
    if (!isCheckable || this.#run) return;
    const health = initialHealth(checkpoint.healthyRun === container.startedAt);
    this.#run = { id: runId(container), health, cancel: new AbortController() };
    void this.#loop(this.#run, container, check);
  }

  stop(): void {
    this.#run?.cancel.abort();
    this.#run = undefined;
  }

  async #loop(run: MonitoredRun, container: Container, check: Healthcheck): Promise<void> {
    const { engine, host } = this.deps;
    const { signal } = run.cancel;
    const { command, timeout = defaultHealthcheck.timeout } = check;
    const began = host.monotonicMs();
    while (!signal.aborted) {
      const failure = await engine.check(container, command, timeout, signal).catch(errorMessage);
      if (signal.aborted) return;
      const before = run.health;
      run.health = afterCheck(before, check, failure, host.monotonicMs() - began);
      if (before.status !== run.health.status || (before.checks === 0 && failure)) this.onChange(container, run.health);
      await delay(capTimerDelay(nextCheckIn(run.health, check)), undefined, { signal }).catch(() => {});
    }
  }
}
