import { randomUUID } from "node:crypto";
import { PartJoiner } from "../../core/protocol/encode.ts";
import { decodeToken } from "../../core/protocol/enrolment.ts";
import { makeKey } from "../../device-agent/enrolment-key.ts";
import { enrollApp } from "../../functions/api/enroll-app.ts";
import { operatorApp } from "../../functions/api/operator-app.ts";
import { ingest } from "../../functions/ingest.ts";
import { reconcile } from "../../functions/reconcile.ts";
import { openStore } from "../../functions/store/store.ts";
import { createTable, openDatabase, tableName } from "../../local/database.ts";

/** The handlers on dynalite in memory, with a queue, broker, registry and clock that the test drives. */
export async function makeWorld() {
  const client = openDatabase();
  await createTable(client);
  const joiner = new PartJoiner();
  const world = {
    client,
    /** Every DynamoDB request. */
    calls: [],
    /** Every whole message to a device. */
    sent: [],
    queued: new Set(),
    active: new Set(),
    clock: 1_800_000_000_000,
    /** Runs before each effect, and may throw. */
    beforeEffect: () => {},
  };
  client.middlewareStack.add(
    (next, { commandName }) =>
      (args) => {
        world.calls.push({ name: commandName.replace("Command", ""), input: args.input });
        if (/Put|Delete/.test(commandName)) world.beforeEffect();
        return next(args);
      },
    { step: "initialize" },
  );

  const services = {
    stack: "test",
    store: openStore(client, tableName),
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
        if (whole) world.sent.push({ device: /:(.*)\//.exec(topic)[1], ...JSON.parse(whole) });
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
