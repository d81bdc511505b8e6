import { Random } from "./random.ts";
import { Scheduler } from "./scheduler.ts";

export const checks = {
  order: "promise 1, operations keep their order",
  waits: "promise 2, every wait ends and says how",
  restarts: "promise 3, no needless restart",
  stops: "promise 4, what was stopped stays stopped",
  drains: "promise 5, a drain waits and then goes on",
  storage: "an agent acknowledges only what it has stored",
  presence: "online status repairs itself",
  plans: "the plan is exact",
  targets: "a target is what operators asked for",
  convergence: "the fleet converges",
  errors: "nothing throws unexpectedly",
} as const;
export type Check = keyof typeof checks;
export type Failure = { check: Check; at: number; message: string };

/** How often each fault strikes, for each call or message that it could strike, at its worst. */
const worstRates = {
  lost: 0.2,
  repeated: 0.2,
  late: 0.2,
  throttled: 0.03,
  stalled: 0.01,
  shortRead: 0.1,
  answerLost: 0.02,
  functionDies: 0.01,
  agentDies: 0.02,
  podmanFails: 0.05,
};
export type Fault = keyof typeof worstRates;

const beginning = Date.UTC(2027, 0, 1);

/** What all the parts of one run share. */
export class Simulation {
  readonly scheduler = new Scheduler();
  readonly random: Random;
  /** Absent unless the run is traced, so that no line is put together in vain. */
  readonly trace: ((text: string) => void) | undefined;
  /** How often each fault, act and check has come up. */
  readonly counts = new Map<string, number>();
  failure: Failure | undefined;
  calm = true;
  readonly #rates: Map<string, number>;

  constructor(seed: number, lines?: string[]) {
    this.random = new Random(seed);
    // Each run leaves some faults out, as one that strikes often can hide what another would show.
    this.#rates = new Map(
      Object.entries(worstRates).map(([fault, rate]) => [fault, rate * this.random.pick([0, 0, 0.2, 1])]),
    );
    this.trace =
      lines &&
      ((text) => {
        const { now, current } = this.scheduler;
        lines.push(`${(now / 1000).toFixed(3).padStart(9)}  ${current.name.padEnd(14)} ${text}`);
      });
  }

  /** The true time of day. */
  time(): number {
    return beginning + this.scheduler.now;
  }

  count(what: string): void {
    this.counts.set(what, (this.counts.get(what) ?? 0) + 1);
  }

  strikes(fault: Fault): boolean {
    if (this.calm || !this.random.chance(this.#rates.get(fault) ?? 0)) return false;
    this.count(`fault ${fault}`);
    return true;
  }

  /** Ends the run. It throws nothing, as the code under test would catch that. */
  fail(check: Check, message: string): void {
    if (this.failure) return;
    this.failure = { check, at: this.scheduler.now, message };
    this.trace?.(`FAILED ${message}`);
    this.scheduler.stop();
  }
}
