import { setTimeout as delay } from "node:timers/promises";
import { messageOf } from "../core/errors.ts";
import { defaultHealthcheck } from "../core/model/policies.ts";
import type { Engine } from "./engine.ts";
import { type Container, runOf } from "./planner/container.ts";
import type { Healthcheck } from "./planner/desired.ts";
import { afterCheck, type Health, nextCheckIn } from "./planner/health.ts";

/** Checks one run of a container. The agent does this itself, as podman would need systemd's timers. */
export class HealthWatch {
  readonly run: string;
  readonly #ending = new AbortController();

  constructor(
    engine: Engine,
    container: Container,
    check: Healthcheck,
    public health: Health,
    onChange: (health: Health) => void,
  ) {
    this.run = runOf(container);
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
      const failure = await engine.check(container, command, timeout, signal).catch(messageOf);
      if (signal.aborted) return;
      const before = this.health;
      this.health = afterCheck(before, check, failure, performance.now() - began);
      if (before.status !== this.health.status || (before.checks === 0 && failure)) onChange(this.health);
      await delay(Math.min(nextCheckIn(this.health, check), 2 ** 31 - 1), undefined, { signal }).catch(() => {});
    }
  }
}
