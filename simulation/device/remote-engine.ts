import type { ContainerEvent, Engine } from "../../device-agent/workloads/engine.ts";
import type { Operation } from "../../device-agent/workloads/planner/types.ts";
import type { Process } from "../scheduler.ts";
import type { Simulation } from "../simulation.ts";
import { fakeEngine, toContainerEvent } from "./fake-engine.ts";
import type { FakeContainer, FakePodman, PodmanEvent } from "./fake-podman.ts";

export type EngineWitness = {
  /** Returns a function to call when the agent learns that the operation has ended. */
  began(workload: string, operation: Operation): () => void;
};

export type RemoteEngineDeps = {
  podman: FakePodman;
  /** Podman's commands run in this process, which lasts until the device loses power. */
  boot: Process;
  witness: EngineWitness;
  getSecret(version: string): string | undefined;
  /** Marks a point at which the agent may be killed. */
  mayDie(when: string): Promise<never> | undefined;
};

/** Adds latency and failures to the fake engine. A call that has started finishes even if the agent is killed. */
export function remoteEngine(sim: Simulation, { podman, boot, witness, getSecret, mayDie }: RemoteEngineDeps): Engine {
  const { scheduler, random } = sim;
  const engine = fakeEngine(podman, getSecret);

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
    readLastLogs: (...args) => call("a read of the logs", () => engine.readLastLogs(...args)),
    perform(workload, operation) {
      // A killed agent's pending promises still run until the end of the tick, and must not reach podman.
      if (!scheduler.current.alive) return new Promise(() => {});
      const ended = witness.began(workload, operation);
      return call(operation.type, () => engine.perform(workload, operation)).finally(ended);
    },

    async *watch(signal) {
      const agent = scheduler.current;
      // An undefined entry means that the event stream has ended.
      const arrived: (ContainerEvent | undefined)[] = [];
      let wake = (): void => {};
      const listener = (event: PodmanEvent, container: FakeContainer): void => {
        if (!agent.alive || signal.aborted) return void podman.listeners.delete(listener);
        const received = sim.strikes("podmanFails")
          ? undefined
          : toContainerEvent(event, container, podman.machine.now());
        const arrive = (): void => {
          arrived.push(received);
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
