import { EventEmitter, on } from "node:events";
import { Readable } from "node:stream";
import { Agent } from "../../device-agent/agent.ts";
import { Stored } from "../../device-agent/state/stored.ts";

/** A podman in which everything works at once, but for images called `crash`. It is for tests of what lies beyond the agent. */
export function fakeEngine() {
  const containers = new Map();
  const events = new EventEmitter();
  let made = 0;
  const engine = {
    containers,
    /** Every operation, as `type workload`. */
    operations: [],
    list: async () => [...containers.values()].map(({ id, workload }) => ({ id, workload })),
    inspect: async (ids) => ids.flatMap((id) => (containers.has(id) ? { ...containers.get(id) } : [])),
    async *watch(signal) {
      for await (const [event] of on(events, "event", { signal })) yield event;
    },
    ensureImages: async () => {},
    lock: async () => true,
    logs: ({ workload }) => Readable.from([Buffer.from(`output of ${workload}\n`)], { objectMode: false }),
    tidy: async () => {},
    collect() {},

    async perform(workload, { type, spec, container }) {
      engine.operations.push(`${type} ${workload}`);
      if (type === "remove") containers.delete(container.id);
      if (type === "stop") Object.assign(containers.get(container.id), { state: "exited", finishedAt: Date.now() });
      if (type === "start") Object.assign(containers.get(container.id), { state: "running", startedAt: Date.now() });
      if (type !== "run" && type !== "create") return undefined;
      const id = `c${++made}`;
      const run = type === "run" ? { state: "running", startedAt: Date.now() } : { state: "created", startedAt: 0 };
      const fixed = {
        pods: [],
        imageIds: [],
        policy: { name: "unless-stopped" },
        restartCount: 0,
        exitCode: 0,
        finishedAt: 0,
      };
      containers.set(id, {
        ...fixed,
        ...spec.claims,
        ...run,
        id,
        members: [id],
        workload,
        hash: spec.hash,
        inputs: spec.inputs,
      });
      if (spec.inputs.image?.includes("crash")) containers.get(id).restartCount = 4;
      return id;
    },
  };
  return engine;
}

/** The real agent on that engine, with its state in memory. It is yet to be given a link. */
export function simulatedDevice(name, facts = {}) {
  const inMemory = (value) => new Stored(value, async () => {});
  const device = { name, engine: fakeEngine(), facts };
  device.agent = new Agent({
    device: name,
    engine: device.engine,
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
