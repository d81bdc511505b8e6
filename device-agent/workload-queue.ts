import { sameValue } from "../core/digest.ts";
import { messageOf } from "../core/errors.ts";
import type { Settings } from "../core/target/spec.ts";
import type { Engine } from "./engine.ts";
import type { Log } from "./log.ts";
import type { Observer } from "./observer.ts";
import { retryIn, retrying } from "./planner/attempt.ts";
import type { Container } from "./planner/container.ts";
import { type Desired, type Spec, specOf } from "./planner/desired.ts";
import { interpret } from "./planner/interpret.ts";
import type { Memory } from "./planner/memory.ts";
import { plan } from "./planner/plan.ts";
import type { Concern, Neighbour, Setback, Situation, Status, Step } from "./planner/situation.ts";
import type { Journal } from "./state/journal.ts";

export type Surroundings = {
  engine: Engine;
  observer: Observer;
  journal: Journal;
  boot: string;
  log: Log;
  now(): number;
  neighboursOf(workload: string): Neighbour[];
  /** What others see of the workload has changed. */
  changed(queue: WorkloadQueue): void;
  /** Nothing is left of the workload. */
  finished(queue: WorkloadQueue): void;
};

/** One workload's loop of look, plan and step. It takes one step at a time, so none can overtake another. */
export class WorkloadQueue implements Neighbour {
  desired: Desired | undefined;
  status: Status | undefined;
  holds: Neighbour["holds"];
  imageReady = false;

  #settings: Settings;
  #memory: Memory | undefined;
  #containers: Container[] = [];
  #setbacks: Situation["setbacks"] = {};
  #blind: Setback | undefined;
  #lastExit: number | undefined;
  #pull: AbortController | undefined;
  #timer: NodeJS.Timeout | undefined;
  #loop: Promise<void> | undefined;
  #needs: "nothing" | "plan" | "look" = "nothing";
  #announced: unknown;
  #closed = false;

  constructor(
    readonly name: string,
    private readonly world: Surroundings,
  ) {
    const entry = world.journal.get(name);
    this.#memory = entry?.memory;
    this.#settings = entry?.settings ?? {};
    // Until it has been looked for, a container that is remembered is not gone.
    if (entry) this.status = { hash: "", state: "pending" };
  }

  want(desired: Desired | undefined): void {
    if (sameValue(desired, this.desired)) return;
    if (desired?.hash !== this.desired?.hash) {
      this.#setbacks = {};
      this.imageReady = false;
      this.#cancelPull();
    }
    this.desired = desired;
    this.#settings = specOf(desired)?.settings ?? this.#settings;
    if (desired) this.status ??= { hash: desired.hash, state: "pending" };
    this.wake("look");
  }

  noteExit(code: number): void {
    const backingOff = this.#memory?.phase === "holding" || this.#memory?.phase === "held";
    // Then a failure may be the agent's own kill.
    if (!backingOff || code === 0) this.#lastExit = code;
  }

  /** `look` if its containers may have changed, and `plan` if only something around them has. */
  wake(need: "plan" | "look"): void {
    if (this.#needs !== "look") this.#needs = need;
    // Not at once, so that every queue has its part of a new target before any of them plans.
    this.#loop ??= Promise.resolve().then(() => this.#run());
  }

  /** Resolves when the step under way, if any, is done. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#cancelPull();
    clearTimeout(this.#timer);
    await this.#loop;
  }

  async #run(): Promise<void> {
    while (this.#needs !== "nothing" && !this.#closed) {
      const mustLook = this.#needs === "look" || this.#blind !== undefined;
      this.#needs = "nothing";
      clearTimeout(this.#timer);
      if (mustLook) await this.#look();
      if (this.#closed) break;
      if (this.#blind) this.#stayPut(this.#blind);
      else await this.#advance();
    }
    this.#loop = undefined;
    if (!this.status && !this.#closed) this.world.finished(this);
  }

  async #look(): Promise<void> {
    const { observer, boot, now } = this.world;
    try {
      const found = await observer.look(this.name);
      const known = this.#memory && "container" in this.#memory ? this.#memory.container : undefined;
      const rank = ({ id, hash }: Container): number => Number(id === known) * 2 + Number(hash === this.desired?.hash);
      this.#containers = found.sort((a, b) => rank(b) - rank(a));
      this.#memory = interpret(this.#memory, found[0], { now: now(), boot, lastExit: this.#lastExit });
      this.#blind = undefined;
    } catch (error) {
      this.#blind = this.#setbackAfter(this.#blind, error);
    }
  }

  /** Not knowing what is there is no reason to create or remove anything. */
  #stayPut(blind: Setback): void {
    const hash = this.desired?.hash ?? this.status?.hash ?? "";
    this.status = retrying({ hash, state: "retrying" }, blind);
    this.#announce();
    this.#wakeIn(Math.min(retryIn(blind, this.world.now()), 30_000));
  }

  async #advance(): Promise<void> {
    const { journal, now, neighboursOf } = this.world;
    const [container, ...strays] = this.#containers;
    const { status, step, pull, wakeIn } = plan({
      desired: this.desired,
      settings: this.#settings,
      container,
      strays,
      memory: this.#memory,
      imageReady: this.imageReady,
      setbacks: this.#setbacks,
      neighbours: neighboursOf(this.name),
      now: now(),
    });
    const spec = specOf(this.desired);
    if (pull && spec) this.#pull ??= this.#beginPull(spec);
    else this.#cancelPull();
    if (wakeIn !== undefined) this.#wakeIn(wakeIn);
    if (!status) this.#memory = undefined;
    if (status?.state === "running") this.#setbacks = {};
    this.#memory = step?.intent ?? this.#memory;

    const coming = step && "spec" in step.operation ? step.operation.spec : undefined;
    const held = container && { name: container.name, ports: container.ports, hash: container.hash };
    this.holds = coming ? { ...coming.claims, hash: coming.hash } : held;
    this.status = status;
    this.#announce();

    const stored = journal.set(this.name, this.#memory && { memory: this.#memory, settings: this.#settings });
    if (step?.intent) await stored;
    if (step) await this.#perform(step);
  }

  async #perform({ operation, concern }: Step): Promise<void> {
    const { engine, observer, log } = this.world;
    // A newer target starts a new record, so a failure of this step does not count against it.
    const setbacks = this.#setbacks;
    log(`${this.name}: ${operation.type}`);
    if ("spec" in operation) this.#lastExit = undefined;
    try {
      const id = await engine.perform(this.name, operation);
      if (id) observer.note({ id, workload: this.name });
      delete setbacks[concern];
    } catch (error) {
      this.#fail(setbacks, concern, error);
      if ("spec" in operation) {
        // It may have left a container, or found the image pruned.
        observer.doubt();
        this.imageReady = false;
      }
    }
    this.#needs = "look";
  }

  #beginPull({ inputs }: Spec): AbortController {
    const pull = new AbortController();
    const finish = (record: () => void): void => {
      if (pull.signal.aborted) return;
      this.#pull = undefined;
      record();
      this.wake("look");
    };
    this.world.engine.ensureImage(inputs, pull.signal).then(
      () =>
        finish(() => {
          this.imageReady = true;
          delete this.#setbacks.pull;
        }),
      (error) => finish(() => this.#fail(this.#setbacks, "pull", error)),
    );
    return pull;
  }

  #cancelPull(): void {
    this.#pull?.abort();
    this.#pull = undefined;
  }

  #fail(setbacks: Situation["setbacks"], concern: Concern, error: unknown): void {
    setbacks[concern] = this.#setbackAfter(setbacks[concern], error);
  }

  #setbackAfter(last: Setback | undefined, error: unknown): Setback {
    const reason = messageOf(error);
    this.world.log(`${this.name}: ${reason}`);
    return { failures: (last?.failures ?? 0) + 1, reason, at: this.world.now() };
  }

  #wakeIn(ms: number): void {
    this.#timer = setTimeout(() => this.wake("look"), ms);
  }

  #announce(): void {
    const seen = [this.status, this.holds, this.imageReady, this.desired?.hash];
    if (sameValue(seen, this.#announced)) return;
    this.#announced = seen;
    this.world.changed(this);
  }
}
