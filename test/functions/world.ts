import { randomUUID } from "node:crypto";
import { expect, onTestFinished } from "vitest";
import { PartJoiner } from "../../core/protocol/encode.ts";
import { decodeToken } from "../../core/protocol/enrolment.ts";
import { isPassing } from "../../core/protocol/messages.ts";
import { makeKey } from "../../device-agent/enrolment-key.ts";
import { enrollApp } from "../../functions/api/enroll-app.ts";
import { operatorApp } from "../../functions/api/operator-app.ts";
import { ingest } from "../../functions/ingest.ts";
import { reconcile } from "../../functions/reconcile.ts";
import { Fleet } from "../../functions/store/fleet.ts";
import { openStore } from "../../functions/store/store.ts";
import { clientOf, createTable, openDatabase, tableName, writtenBy } from "../../local/database.ts";
import { watchingWrites } from "../../local/write-watch.ts";
import { simulatedDevice } from "../support/simulated-device.ts";

/** The handlers on dynalite in memory, with a queue, broker, registry and clock that the test drives. */
export async function makeWorld() {
  const { database, writes } = watchingWrites(openDatabase());
  await createTable(clientOf(database));
  const joiner = new PartJoiner();
  const world = {
    /** A test may put something before it. */
    database,
    /** Every DynamoDB request. */
    calls: [],
    /** Every whole message to a device. */
    sent: [],
    queued: new Set(),
    simulated: new Map(),
    active: new Set(),
    clock: 1_800_000_000_000,
    /** Runs before each effect, and may throw. */
    beforeEffect: () => {},
  };
  const client = clientOf((name, input) => {
    const written = writtenBy(name, input);
    world.calls.push({ name, input, written });
    if (written.length > 0) world.beforeEffect();
    return world.database(name, input);
  });

  const services = {
    stack: "test",
    store: openStore(client, tableName),
    writes,
    now: () => world.clock,
    log: { warn() {}, error() {} },
    queue: {
      async nudge(shards) {
        for (const shard of shards) world.queued.add(shard);
      },
    },
    broker: {
      async publish(topic, payload) {
        world.beforeEffect();
        const message = JSON.parse(payload);
        const whole = message.type === "part" ? joiner.add(message) : payload;
        const device = /:(.*)\//.exec(topic)[1];
        if (whole) world.sent.push({ device, ...JSON.parse(whole) });
        const { agent } = world.simulated.get(device) ?? {};
        if (agent?.snapshot().link === "connected") agent.received(payload);
      },
    },
    registry: {
      async issue() {
        world.beforeEffect();
        const id = randomUUID();
        return { id, pem: id };
      },
      async activate(id) {
        world.beforeEffect();
        world.active.add(id);
        return { id, pem: id };
      },
      revoke: async (id) => world.active.delete(id),
      disconnect: async () => {},
      endpoint: async () => ({ host: "broker.test", port: 8883 }),
    },
  };

  async function post(app, route, body) {
    const reply = await app.request(`https://api.test/v1/${route}`, { method: "POST", body: JSON.stringify(body) });
    const json = await reply.json();
    if (!reply.ok) throw new Error(`${reply.status}: ${json.error}`);
    return json;
  }
  const [operators, devices] = [operatorApp(services, { caller: () => "tester" }), enrollApp(services)];
  const key = await makeKey();
  const links = new Map();
  let version = 0;
  let inbox = Promise.resolve();

  return Object.assign(world, {
    services,
    call: (route, body = {}) => post(operators, route, body),
    change: (proposal, id = randomUUID()) => world.call("changes", { proposal, id, after: 0 }),
    apply: (...documents) => world.change({ type: "apply", documents }),
    targetOf: (device) => world.sent.findLast((message) => message.device === device && message.type === "target"),

    async all(route, body = {}) {
      const { items, next } = await world.call(route, body);
      return next ? [...items, ...(await world.all(route, { ...body, page: next }))] : items;
    },

    token: async (fields) => decodeToken((await world.call("tokens", { ttlMs: 60_000, ...fields })).token).secret,

    async enroll(name, { secret, csr = key.csr, facts } = {}) {
      return post(devices, "enroll", { name, csr, facts, secret: secret ?? (await world.token({ device: name })) });
    },

    async drain(hasTime = () => true) {
      for (const shard of world.queued) {
        world.queued.delete(shard);
        await reconcile(services, shard, hasTime);
      }
    },

    async connect(device) {
      const presence = { eventType: "connected", versionNumber: links.size + 1, timestamp: world.clock };
      await ingest(services, { kind: "presence", clientId: `test:${device}`, ...presence });
      links.set(device, { nonce: randomUUID(), seq: 0 });
      await world.report(device);
      links.get(device).epoch = world.sent.at(-1)?.epoch;
    },

    report(device, fields = {}) {
      const link = links.get(device);
      link.seq++;
      const report = { v: 1, type: "report", ...link, revision: 0, digest: "", workloads: [], ...fields };
      const payload = Buffer.from(JSON.stringify(report)).toString("base64");
      return ingest(services, { kind: "report", topic: `test/test:${device}/report`, payload });
    },

    /** Reports the last target that was sent as held, with every workload in one state. */
    acknowledge(device, state = "running") {
      const { revision, digest, workloads } = world.targetOf(device);
      return world.report(device, {
        revision,
        digest,
        workloads: workloads.map(({ name, hash }) => ({ name, hash, state })),
      });
    },

    /** Enrols devices, each the real agent on a fake podman, and connects them. */
    async simulate(names) {
      const secret = await world.token({ uses: names.length, device: "*" });
      for (const [i, name] of names.entries()) {
        await world.enroll(name, { secret });
        if (i % 20 === 19 || i === names.length - 1) await world.drain();
      }
      for (const name of names) {
        const device = simulatedDevice(name);
        world.simulated.set(name, device);
        onTestFinished(() => {
          device.agent.closed("the test is over");
          return device.agent.close().finally(() => device.podman.losePower());
        });
        await world.setOnline(name, true);
      }
      await world.converge();
    },

    async setOnline(name, online) {
      const { agent } = world.simulated.get(name);
      const presence = {
        eventType: online ? "connected" : "disconnected",
        versionNumber: ++version,
        timestamp: world.clock,
      };
      await ingest(services, { kind: "presence", clientId: `test:${name}`, ...presence });
      if (!online) return agent.closed("cut");
      const topic = `test/test:${name}/report`;
      const deliver = (payload) =>
        ingest(services, { kind: "report", topic, payload: Buffer.from(payload).toString("base64") });
      agent.opened({ send: (payload) => (inbox = inbox.then(() => deliver(payload)).catch(() => {})) });
    },

    /** Until every online device holds its target, and has said what came of it. */
    async converge() {
      const isBusy = async () => {
        await world.drain();
        await inbox;
        const { items } = await (await Fleet.read(services.store)).page(
          { names: [], only: false },
          undefined,
          (record) => [record],
        );
        return items.some(({ status, target }) => {
          const lags =
            status.report?.revision !== target.revision ||
            status.report.workloads.some(({ state }) => isPassing(state) || state === "waiting");
          return status.presence?.online && lags;
        });
      };
      await expect.poll(isBusy, { timeout: 60_000, interval: 30 }).toBe(false);
    },

    async online(...names) {
      for (const name of names) await world.enroll(name);
      await world.drain();
      for (const name of names) {
        await world.connect(name);
        await world.acknowledge(name);
      }
    },
  });
}
