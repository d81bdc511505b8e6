/**
 * Follows the rollouts of one value, which is an image or a secret, through the change log. It knows which value each
 * gateway has been granted, and holds each step of a rollout against what the gateways really ran.
 */

import type { Change } from "../../core/catalog/change.ts";
import type { Simulation } from "../simulation.ts";

export type WavesDeps = {
  sim: Simulation;
  /** Names the value in messages. */
  subject: string;
  waves: readonly number[];
  hasProved(device: string, value: string): boolean;
  /** True if the gateway's failure may be left out of this rollout, because another change is its cause. */
  isExcused(device: string): boolean;
  /** True if something has happened that may rightly fail a rollout on this gateway. */
  mayFail(device: string): boolean;
};

export class Waves {
  isRunning = false;
  /** The value that the latest rollout brings, and the one that a rollback restores. */
  #latest = "";
  #good = "";
  #admitted: string[] = [];
  #excused: string[] = [];
  /** The gateways that have another value than the good one, because an unfinished rollout has admitted them. */
  readonly #ahead = new Map<string, string>();
  readonly #everGood = new Set<string>();
  readonly #everAdmitted = new Set<string>();

  constructor(private readonly deps: WavesDeps) {}

  grantedTo(device: string): string {
    return this.#ahead.get(device) ?? this.#good;
  }

  isWaitingFor(device: string): boolean {
    return this.isRunning && this.#counted().includes(device);
  }

  wasEverGranted(device: string, value: string): boolean {
    return this.#everGood.has(value) || this.#everAdmitted.has(`${device} ${value}`);
  }

  /** Takes a value that applies to every gateway without waves. */
  settle(value: string): void {
    this.#good = value;
    this.#everGood.add(value);
    this.#ahead.clear();
  }

  start(value: string): void {
    [this.#latest, this.#admitted, this.#excused, this.isRunning] = [value, [], [], true];
  }

  step({ scope, by }: Change, { event, unproven, detail }: NonNullable<Change["rollouts"]>[number]): void {
    const { sim, subject, mayFail } = this.deps;
    this.isRunning = event === "admitted" || event === "running";
    if (event === "admitted" && scope !== "all") this.#admit(scope);
    // An operator who resumes a rollout accepts its failures so far.
    if (event === "running") this.#excused = [...this.#admitted];
    if (event === "completed") this.#complete(unproven === true);
    if (event === "rolled-back") this.#ahead.clear();
    if (by !== "drover" || (event !== "paused" && event !== "rolled-back")) return;
    sim.count(`${subject} rollouts that failed`);
    if (!this.#admitted.some(mayFail))
      sim.fail("goodReleases", `the ${subject} rollout was ${event} although nothing was wrong with it: ${detail}`);
  }

  #counted(): string[] {
    return this.#admitted.filter((device) => !this.#excused.includes(device) && !this.deps.isExcused(device));
  }

  #proved(): string[] {
    return this.#admitted.filter((device) => this.deps.hasProved(device, this.#latest));
  }

  #admit(devices: readonly string[]): void {
    const { sim, subject, waves } = this.deps;
    this.#admitted.push(...devices);
    for (const device of devices) {
      this.#ahead.set(device, this.#latest);
      this.#everAdmitted.add(`${device} ${this.#latest}`);
    }
    const required = waves.findLast((size) => size < this.#counted().length) ?? 0;
    const proved = this.#proved().length;
    sim.count("checked admissions");
    if (proved < required)
      sim.fail("canary", `${devices} got the ${subject} ${this.#latest}, which ${proved} of ${required} had proved`);
  }

  #complete(isUnproven: boolean): void {
    const { sim, subject } = this.deps;
    const proved = this.#proved();
    const missing = this.#counted().filter((device) => !proved.includes(device));
    if (missing.length > 0 || (proved.length === 0 && this.#admitted.length > 0 && !isUnproven))
      sim.fail("canary", `the rollout of the ${subject} ${this.#latest} completed without proof from [${missing}]`);
    if (proved.length > 0) sim.count(`${subject} rollouts that completed`);
    this.settle(this.#latest);
  }
}
