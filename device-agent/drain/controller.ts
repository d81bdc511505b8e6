import type { DrainSpec } from "../../core/protocol/spec.ts";
import type { DrainStart } from "../state/journal.ts";
import type { Stored } from "../state/stored.ts";
import type { DrainState } from "../workloads/planner/types.ts";
import type { Host } from "../workloads/worker-deps.ts";

/** Counts down to a drain's force by the device's uptime, which goes on without the agent and which no clock sets. */
export class DrainController {
  current: DrainState | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly start: Stored<DrainStart>,
    private readonly host: Host,
    private readonly onForce: () => void,
  ) {}

  set(drain: DrainSpec | undefined): void {
    this.stop();
    const retire = drain?.retire ?? false;
    if (!drain?.force) {
      this.current = drain && { retire, force: "never" };
      return;
    }
    const { id, afterMs } = drain.force;
    const { boot } = this.host;
    const known = this.start.value?.id === id ? this.start.value : undefined;
    // A reboot starts the count again, unless it had run out.
    const began =
      known?.forced || known?.boot === boot ? known : { id, boot, uptimeMs: this.host.uptimeMs(), forced: false };
    const left = began.forced ? 0 : began.uptimeMs + afterMs - this.host.uptimeMs();
    void this.start.set({ ...began, forced: left <= 0 });
    this.current = { retire, force: left <= 0 ? "now" : "later" };
    if (left <= 0) return;
    const tick = (): void => {
      this.set(drain);
      if (this.current?.force === "now") this.onForce();
    };
    this.#timer = setTimeout(tick, Math.min(left, 2 ** 31 - 1));
  }

  stop(): void {
    clearTimeout(this.#timer);
  }
}
