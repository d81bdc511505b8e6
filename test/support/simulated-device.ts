import { setTimeout as delay } from "node:timers/promises";
import { Agent } from "../../device-agent/agent.ts";
import { Stored } from "../../device-agent/state/stored.ts";
import { fakeEngine } from "../../simulation/device/fake-engine.ts";
import { FakePodman } from "../../simulation/device/fake-podman.ts";

/** The real agent on the simulation's podman, in a hurry and with its state in memory. It is yet to be given a link. */
export function simulatedDevice(name, facts = {}) {
  const inMemory = (value) => new Stored(value, async () => {});
  const podman = new FakePodman({ now: Date.now, pause: (leastMs) => delay(leastMs / 10) }, 5.8);
  const engine = fakeEngine(podman, (version) => device.target.secrets?.[version]);
  /** `operations` has each as `type workload`. */
  const device = { name, podman, operations: [], facts };
  const perform = (workload, operation) => {
    device.operations.push(`${operation.type} ${workload}`);
    return engine.perform(workload, operation);
  };
  device.agent = new Agent({
    device: name,
    engine: { ...engine, perform },
    journal: inMemory({}),
    drainStart: inMemory(null),
    host: { boot: "boot", now: Date.now, uptimeMs: () => performance.now(), isShuttingDown: async () => false },
    facts,
    machine: name,
    async storeTarget(target) {
      device.target = target;
    },
    problems: () => [],
    onChange() {},
    log() {},
  });
  return device;
}
