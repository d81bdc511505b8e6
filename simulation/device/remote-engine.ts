import type { ContainerEvent, Engine } from "../../device-agent/workloads/engine.ts";
import type { Operation } from "../../device-agent/workloads/planner/types.ts";
import type { Process } from "../scheduler.ts";
import type { Simulation } from "../simulation.ts";
import { eventOf, fakeEngine } from "./fake-engine.ts";
import type { FakeContainer, FakePodman, PodmanEvent } from "./fake-podman.ts";

export type EngineWitness = {
  /** Gives what to call when the agent hears that it is over. */
  began(workload: string, operation: Operation): () => void;
};

export type EngineParts = {
  podman: FakePodman;
  /** Podman's commands run in this process, which lasts until the power goes. */
  boot: Process;
  witness: EngineWitness;
  secretOf(version: string): string | undefined;
  /** The agent may die here. */
  mayDie(when: string): Promise<never> | undefined;
};

/** Podman as an agent meets it: each call takes time and can fail, and one that has begun outlives the agent. */
export function remoteEngine(sim: Simulation, { podman, boot, witness, secretOf, mayDie }: EngineParts): Engine {
  const { scheduler, random } = sim;
  const engine = fakeEngine(podman, secretOf);

  async function call<T>(what: string, task: () => Promise<T>): Promise<T> {
    const fails = sim.strikes("podmanFails");
    const answer = scheduler.call(boot, random.between(10, 80), () =>
      fails ? Promise.reject(new Error(`podman failed at ${what}`)) : task(),
    );
    await mayDie(`during ${what}`);
    const value = await answer;
    await mayDie(`after ${what}`);
    return value;
  }

  return {
    ...engine,
    list: () => call("a listing", engine.list),
    inspect: (ids) => call("an inspection", () => engine.inspect(ids)),
    ensureImages: (...args) => call("a pull", () => engine.ensureImages(...args)),
    check: (...args) => scheduler.call(boot, 50, () => engine.check(...args)),
    perform(workload, operation) {
      // What an agent had already set in train goes on to the end of the turn in which it dies.
      if (!scheduler.current.alive) return new Promise(() => {});
      const ended = witness.began(workload, operation);
      return call(operation.type, () => engine.perform(workload, operation)).finally(ended);
    },

    async *watch(signal) {
      const agent = scheduler.current;
      // Nothing stands for the reader's end.
      const arrived: (ContainerEvent | undefined)[] = [];
      let wake = (): void => {};
      const listener = (event: PodmanEvent, container: FakeContainer): void => {
        if (!agent.alive || signal.aborted) return void podman.listeners.delete(listener);
        const heard = sim.strikes("podmanFails") ? undefined : eventOf(event, container, podman.machine.now());
        const arrive = (): void => {
          arrived.push(heard);
          wake();
        };
        scheduler.after(15, arrive, agent);
      };
      podman.listeners.add(listener);
      for (;;) {
        if (arrived.length === 0) {
          await new Promise<void>((resolve) => {
            wake = resolve;
          });
        }
        const event = arrived.shift();
        if (!event) break;
        yield event;
      }
      podman.listeners.delete(listener);
      throw new Error("podman events ended");
    },
  };
}
