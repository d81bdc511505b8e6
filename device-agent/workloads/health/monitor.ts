import { setTimeout as delay } from "node:timers/promises";
import { defaultHealthcheck } from "../../../core/documents/workload/policies.ts";
import { errorMessage } from "../../../core/util/errors.ts";
import { type Container, runId } from "../container.ts";
import type { Healthcheck } from "../desired.ts";
import type { Engine } from "../engine.ts";
import { afterCheck, type Health, nextCheckIn } from "./health.ts";

/** Checks one run of a container. The agent does this itself, as podman would need systemd's timers. */
export class HealthMonitor {
  readonly run: string;
  readonly #ending = new AbortController();

  constructor(
    engine: Engine,
    container: Container,
    check: Healthcheck,
    public health: Health,
    onChange: (health: Health) => void,
  ) {
    this.run = runId(container);
    void this.#loop(engine, container, check, onChange);
  }

  end(): void {
    this.#ending.abort();
  }

  async #loop(
    engine: Engine,
    container: Container,
    check: Healthcheck,
    onChange: (health: Health) => void,
  ): Promise<void> {
    const { signal } = this.#ending;
    const { command, timeout = defaultHealthcheck.timeout } = check;
    const began = performance.now();
    while (!signal.aborted) {
      const failure = await engine.check(container, command, timeout, signal).catch(errorMessage);
      if (signal.aborted) return;
      const before = this.health;
      this.health = afterCheck(before, check, failure, performance.now() - began);
      if (before.status !== this.health.status || (before.checks === 0 && failure)) onChange(this.health);
      await delay(Math.min(nextCheckIn(this.health, check), 2 ** 31 - 1), undefined, { signal }).catch(() => {});
    }
  }
}
