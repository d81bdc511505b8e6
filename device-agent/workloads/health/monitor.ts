import { setTimeout as delay } from "node:timers/promises";
import { defaultHealthcheck } from "../../../core/documents/workload/policies.ts";
import { errorMessage } from "../../../core/util/errors.ts";
import { shorten } from "../../../core/util/text.ts";
import { capTimerDelay } from "../../host/timers.ts";
import type { WorkloadCheckpoint } from "../checkpoint/checkpoint.ts";
import { type Container, runId } from "../container.ts";
import type { KnownSecrets } from "../evidence/known-secrets.ts";
import type { WorkerDeps } from "../worker-deps.ts";
import type { Healthcheck } from "./checks.ts";
import { afterCheck, afterPodmanFailure, type Health, initialHealth, nextCheckIn } from "./health.ts";

type MonitoredRun = { id: string; health: Health; cancel: AbortController };

/** Runs the health checks of one workload. The agent schedules them itself, because podman needs systemd timers to. */
export class HealthMonitor {
  #run: MonitoredRun | undefined;

  constructor(
    private readonly deps: Pick<WorkerDeps, "engine" | "host" | "log">,
    private readonly secrets: KnownSecrets,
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
    const { signal } = run.cancel;
    const began = this.deps.host.monotonicMs();
    while (!signal.aborted) {
      const before = run.health;
      const health = await this.#check(container, check, before, began, signal);
      if (signal.aborted) return;
      run.health = health;
      if (before.status !== health.status || (before.checks === 0 && health.reason)) this.onChange(container, health);
      await delay(capTimerDelay(nextCheckIn(health, check)), undefined, { signal }).catch(() => {});
    }
  }

  async #check(
    container: Container,
    check: Healthcheck,
    before: Health,
    began: number,
    signal: AbortSignal,
  ): Promise<Health> {
    const { engine, host, log } = this.deps;
    const { probes, timeout = defaultHealthcheck.timeout } = check;
    const tail = this.secrets.newTail(container);
    const describe = (summary: string, output: string | undefined): string =>
      output ? `${summary}: ${shorten(output.replace(/\s+/g, " ").trim(), 200)}` : summary;
    try {
      let failure: string | undefined;
      for (const probe of probes)
        failure ??= await engine.check(container, probe, timeout, (chunk) => tail?.push(chunk), signal);
      const output = failure && tail?.text();
      const health = afterCheck(before, check, failure && describe(failure, output), host.monotonicMs() - began);
      return { ...health, output: output || failure };
    } catch (error) {
      const message = describe(errorMessage(error), tail?.text());
      if (!signal.aborted) log(`${container.workload}: podman could not run the health check: ${message}`);
      return afterPodmanFailure(before, message);
    }
  }
}
