import { type Process, processNamed } from "../scheduler.ts";
import type { Simulation } from "../simulation.ts";
import { awsError } from "./fake-dynamodb.ts";

/** Makes one AWS call, with faults injected before and after its effect. `what` labels it in the trace. */
export type AwsCall = <T>(what: string, effect: () => T) => Promise<T>;

type Instance<State> = { process: Process; state: State; fail?: (error: Error) => void };

const timeoutMs = 30_000;

/** A Lambda function. Each instance keeps its in-memory state between invocations, until it dies. */
export class Lambda<State> {
  readonly #instances = new Set<Instance<State>>();
  #started = 0;

  constructor(
    private readonly sim: Simulation,
    private readonly name: string,
    private readonly initialize: (call: AwsCall) => State,
  ) {}

  invoke<T>(handler: (state: State) => Promise<T>): Promise<T> {
    const { scheduler, random } = this.sim;
    const caller = scheduler.current;
    const instance = [...this.#instances].find(({ fail }) => !fail) ?? this.#coldStart();
    return new Promise((resolve, reject) => {
      const timeout = scheduler.after(timeoutMs, () => this.#kill(instance, "times out"), instance.process);
      const end = (settle: () => void): void => {
        scheduler.cancel(timeout);
        instance.fail = undefined;
        scheduler.after(1, settle, caller);
      };
      instance.fail = (error) => end(() => reject(error));
      const run = (): unknown => handler(instance.state).then((value) => end(() => resolve(value)), instance.fail);
      scheduler.after(random.between(5, 60), run, instance.process);
    });
  }

  /** Kills all instances, as a deployment of the stack does. */
  replace(): void {
    for (const instance of this.#instances) this.#kill(instance, `ends ${instance.process.name}`);
  }

  #kill(instance: Instance<State>, how: string): void {
    this.sim.trace?.(how);
    instance.process.alive = false;
    this.#instances.delete(instance);
    instance.fail?.(new Error("the function died"));
  }

  #coldStart(): Instance<State> {
    const { sim } = this;
    const { scheduler, random } = sim;
    const die = (how: string): Promise<never> => new Promise(() => this.#kill(instance, how));
    const call: AwsCall = async (what, effect) => {
      await scheduler.sleep(sim.strikes("stalled") ? random.spread(50, 20_000) : random.between(2, 12));
      if (sim.strikes("functionDies")) await die(`dies before ${what}`);
      if (sim.strikes("throttled")) throw awsError("ThrottlingException");
      const answer = effect();
      if (sim.strikes("functionDies")) await die(`dies after ${what}`);
      if (!sim.strikes("answerLost")) return answer;
      sim.trace?.(`gets no answer to ${what}`);
      await scheduler.sleep(random.spread(20, 3000));
      // The SDK retries, unless it has used up its attempts.
      if (random.chance(0.3)) throw awsError("TimeoutError");
      return effect();
    };
    const instance = { process: processNamed(`${this.name} ${++this.#started}`), state: this.initialize(call) };
    this.#instances.add(instance);
    return instance;
  }
}
