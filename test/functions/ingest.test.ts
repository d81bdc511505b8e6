import { expect, test, vi } from "vitest";
import { initialTargetState } from "../../core/target/target-state.ts";
import { keys } from "../../functions/store/keys.ts";
import { deployment } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

test("a device that the cloud does not know gets no target, and a known one gets even an empty one", async () => {
  const world = await makeWorld();
  await world.connect("stranger");
  await world.report("stranger", { sync: true, revision: 9 });
  expect(world.sent).toEqual([]);
  await world.online("gw-1");
  expect(world.targetOf("gw-1")).toMatchObject({ revision: 1, workloads: [] });
});

test("a device that is behind gets the target again when it asks", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  world.sent.length = 0;
  await world.report("gw-1", { sync: true });
  expect(world.sent).toMatchObject([{ type: "target" }, { type: "answer", current: false }]);
});

test("a device whose item cannot be read does not fail the reports that arrive with its own", async () => {
  const world = await makeWorld();
  await world.online("gw-1", "gw-2");
  const { pk, sk } = keys.status("gw-1");
  await world.database("PutItem", { TableName: "drover", Item: { pk: { S: pk }, sk: { S: sk }, format: { N: "99" } } });
  const results = await Promise.allSettled(["gw-1", "gw-2"].map((name) => world.acknowledge(name)));
  expect(results).toMatchObject([
    { reason: { message: expect.stringContaining("format 99") } },
    { status: "fulfilled" },
  ]);
});

test("a device that asks while it is being enrolled is not told that the target from before is current", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  const { database } = world;
  // A batch may read its keys in any order, and this one sees the device of now with no target yet.
  world.database = async (name, input) => {
    const reply = await database(name, input);
    for (const items of Object.values(reply.Responses ?? {}))
      reply.Responses = { drover: items.filter(({ sk }) => !sk.S.endsWith("#target")) };
    return reply;
  };
  world.sent.length = 0;
  await world.report("gw-1", { sync: true, digest: initialTargetState.digest });
  expect(world.sent).toMatchObject([
    { type: "target", revision: 1 },
    { type: "answer", current: false },
  ]);
});

test.each([
  ["ahead", 40, 41],
  ["level with another digest", 1, 2],
])("a device that is %s gets a revision above its own", async (_, revision, expected) => {
  const world = await makeWorld();
  await world.online("gw-1");
  await world.report("gw-1", { sync: true, revision, digest: "from-before-a-restore" });
  await world.drain();
  expect(world.targetOf("gw-1").revision).toBe(expected);
});

test("facts move workloads and keep their last value, and a device can claim nothing else", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  await world.apply(
    deployment("big", { a: { image: "x" } }, { where: "drover.memory >= 512" }),
    deployment("secret", { b: { image: "x" } }, { where: "site == hq || drover.name == gw-9" }),
  );
  for (const facts of [{ "drover.memory": 1024, site: "hq", "drover.name": "gw-9" }, { "drover.cpus": 2 }]) {
    await world.report("gw-1", { facts });
    await world.drain();
  }
  expect(world.targetOf("gw-1").workloads.map(({ name }) => name)).toEqual(["a"]);
  const { properties } = await world.call("query/device", { name: "gw-1" });
  expect(properties).toEqual({ "drover.name": "gw-1", "drover.memory": 1024, "drover.cpus": 2 });
});

test("a reported property that is taken back before reconcile has stored it places no workload", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  await world.apply(
    deployment("probe", { probe: { image: "x", api: ["properties"] } }),
    deployment("vision", { vision: { image: "x" } }, { where: "reported.camera == true" }),
  );
  await world.drain();
  const placedAfter = async (...reports: object[]) => {
    for (const report of reports) await world.report("gw-1", report);
    await world.drain();
    return world.targetOf("gw-1").workloads.map(({ name }) => name);
  };
  const withCamera = { reported: { camera: true } };
  expect(await placedAfter(withCamera, {})).toEqual(["probe"]);
  expect(await placedAfter(withCamera)).toEqual(["probe", "vision"]);
  expect(await placedAfter({})).toEqual(["probe"]);

  // The first report is reconciled after the second has read the device, and before it looks for a request.
  await world.report("gw-1", withCamera);
  stallRequest(world, "get", () => world.drain());
  expect(await placedAfter({})).toEqual(["probe"]);
});

/** Runs `meanwhile` just before the next call of this method for a recompute request. */
function stallRequest(world, method, meanwhile) {
  const { table } = world.services.store;
  const call = table[method].bind(table);
  const spy = vi.spyOn(table, method).mockImplementation(async (key, ...args) => {
    if (key.sk.startsWith("mark#")) {
      spy.mockRestore();
      await meanwhile();
    }
    return call(key, ...args);
  });
}

async function factsWorld() {
  const world = await makeWorld();
  await world.online("gw-1");
  const reportCpus = (cpus) => world.report("gw-1", { facts: { "drover.cpus": cpus } });
  async function storedCpus() {
    await world.drain();
    return (await world.call("query/device", { name: "gw-1" })).properties["drover.cpus"];
  }
  await reportCpus(1);
  expect(await storedCpus()).toBe(1);
  return { world, reportCpus, storedCpus };
}

test("a fact goes back to its earlier value, although the value in between is stored at that moment", async () => {
  const { world, reportCpus, storedCpus } = await factsWorld();
  await reportCpus(2);
  stallRequest(world, "get", () => world.drain());
  await reportCpus(1);
  expect(await storedCpus()).toBe(1);
});

test.each(["get", "putIfMatch"])(
  "a report that is overtaken before its %s passes on only its facts",
  async (method) => {
    const { world, storedCpus } = await factsWorld();
    stallRequest(world, method, () => world.report("gw-1", { reported: { mode: "later" } }));
    await world.report("gw-1", { facts: { "drover.cpus": 2 }, reported: { mode: "earlier" } });
    expect(await storedCpus()).toBe(2);
    expect((await world.call("query/device", { name: "gw-1" })).properties["reported.mode"]).toBe("later");
  },
);

test("a workload is done only once the released agent has reported it again after the settle time", async () => {
  const world = await makeWorld();
  await world.enroll("gw-1");
  await world.drain();
  const link = await world.connect("gw-1");
  const { watch } = await world.apply(deployment("d", { a: { image: "x" } }));
  await world.drain();
  await world.acknowledge("gw-1");
  const verdict = async () => (await world.all("query/progress", { watch, settleMs: 1000 }))[0].workloads[0].verdict;
  expect(await verdict()).toBe("pending");
  world.clock += 1000;
  expect(await verdict()).toBe("pending");
  link.epoch = world.sent.findLast(({ type }) => type === "answer").epoch;
  await world.acknowledge("gw-1");
  expect(await verdict()).toBe("done");
});

test("a hundred workloads of a kilobyte each go down, and the status of every one comes up", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  const workloads = Array.from({ length: 100 }, (_, i) => [`w${i}`, { image: "x", env: { A: `${i}`.padEnd(1300) } }]);
  await world.apply(deployment("d", Object.fromEntries(workloads)));
  await world.drain();
  await world.acknowledge("gw-1");
  expect((await world.all("query/workloads")).filter(({ state }) => state === "running")).toHaveLength(100);
});

test("a deleted device that acknowledges before its own item is written is still forgotten", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  await world.change({ type: "delete", deployments: [], devices: ["gw-1"] });
  world.beforeEffect = () => {
    if (world.targetOf("gw-1").drain) throw new Error("the function died");
  };
  await expect(world.drain()).rejects.toThrow("the function died");
  world.beforeEffect = () => {};
  await world.acknowledge("gw-1");
  await world.drain();
  expect(await world.all("query/devices")).toEqual([]);
});

test.each([
  ["a service that was to become a job is stopped", {}, { restart: "no", drain: "wait-exit" }, ["stop app"]],
  ["a job that was to become a service is waited for", { restart: "no", drain: "wait-exit" }, {}, []],
])("on a device that hears of an update only together with a drain, %s", async (_, before, after, operations) => {
  const world = await makeWorld();
  await world.simulate(["gw-1"]);
  const withApp = (app) => deployment("d", { app });
  await world.apply(withApp({ image: "r.test/app:1", ...before }));
  await world.converge();
  await world.setOnline("gw-1", false);
  await world.apply(withApp({ image: "r.test/app:2", ...after }));
  await world.change({ type: "drain", device: "gw-1" });
  await world.drain();
  await world.setOnline("gw-1", true);
  await world.converge();
  expect(world.simulated.get("gw-1").operations).toEqual(["run app", ...operations]);
  const { drain } = await world.call("query/device", { name: "gw-1" });
  expect(drain).toBe(operations.length > 0 ? "drained" : "draining");
});

test("what a draining device says of an old container is not taken for word of the new one", async () => {
  const world = await makeWorld();
  await world.simulate(["gw-1"]);
  const withImage = (image) => deployment("d", { app: { image, drain: "keep" } });
  const verdictsOf = async ({ watch }) =>
    (await world.all("query/progress", { watch, settleMs: 0 })).flatMap(({ workloads }) => workloads);
  await world.apply(withImage("r.test/app:1"));
  await world.converge();
  await world.setOnline("gw-1", false);
  const update = await world.apply(withImage("r.test/app:2"));
  const drain = await world.change({ type: "drain", device: "gw-1" });
  await world.drain();
  await world.setOnline("gw-1", true);
  await world.converge();
  expect(await verdictsOf(drain)).toMatchObject([
    { verdict: "done", state: "running", reason: expect.stringContaining("old inputs") },
  ]);
  const { workloads } = await world.call("query/device", { name: "gw-1" });
  expect(workloads).toMatchObject([{ state: "running", reported: { current: false } }]);

  // The link is lost, and nobody knows yet.
  world.simulated.get("gw-1").agent.closed("cut");
  await world.change({ type: "undrain", device: "gw-1" });
  expect(await verdictsOf(update)).toMatchObject([{ verdict: "pending" }]);
  await world.drain();
  expect(await verdictsOf(update)).toMatchObject([{ verdict: "pending", state: "pending" }]);
  await world.setOnline("gw-1", true);
  await world.converge();
  expect(await verdictsOf(update)).toMatchObject([{ verdict: "done", state: "running", reason: "" }]);
});

test("a device that cannot list its containers is not taken to have none", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  await world.apply(deployment("d", { app: { image: "r.test/app:1" } }));
  await world.drain();
  await world.acknowledge("gw-1");
  const { watch } = await world.change({ type: "delete", deployments: [], devices: ["gw-1"] });
  await world.drain();
  const { revision, digest } = world.targetOf("gw-1");
  await world.report("gw-1", { revision, digest, unlisted: true });
  await world.drain();
  const progress = await world.all("query/progress", { watch, settleMs: 0 });
  expect([progress, world.active.size]).toMatchObject([[{ workloads: [{ verdict: "pending" }] }], 1]);
  await world.report("gw-1", { revision, digest });
  await world.drain();
  expect(world.active.size).toBe(0);
});
