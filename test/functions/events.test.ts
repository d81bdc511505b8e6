import { expect, test } from "vitest";
import { processEvents } from "../../functions/events/events.ts";
import { keys, shardFor, shards } from "../../functions/store/keys.ts";
import { deployment } from "../support/documents.ts";
import { startWebhook } from "../support/webhook.ts";
import { makeWorld } from "./world.ts";

async function withAlert(names, fields = {}) {
  const [world, webhook] = [await makeWorld(), await startWebhook()];
  await world.online(...names);
  await world.apply({
    apiVersion: "drover/v1",
    kind: "Alert",
    name: "ops",
    events: ["device.offline"],
    webhook: webhook.url,
    ...fields,
  });
  await processEvents(world.services);
  return Object.assign(world, {
    webhook,
    cut: (name) => world.announce(name, "disconnected"),
    async pass(minutes) {
      for (let minute = 0; minute < minutes; minute++) {
        world.clock += 60_000;
        await processEvents(world.services);
      }
    },
  });
}

test("a burst of writes in one shard, however large, does not hide what happens after it", async () => {
  const world = await withAlert(["gw"]);
  const { table } = world.services.store;
  for (let [i, written] = [0, 0]; written < 5100; i++)
    if (shardFor(`d-${i}`) === shardFor("gw")) await table.put(keys.status(`d-${i}`), {}, written++);
  world.clock += 1000;
  await world.cut("gw");
  // Each run has time for only one step in one shard, and a new process, which remembers nothing.
  const stepsForBurst = 25;
  for (let minute = 0; minute < stepsForBurst + shards.length - 1; minute++) {
    world.clock += 60_000;
    await processEvents({ ...world.services, store: { ...world.services.store } }, () => false);
  }
  let steps = 0;
  await processEvents(world.services, () => steps++ < shards.length);
  expect(world.metrics.get("DevicesOffline")).toBe(1);
});

test("an outage of 200 devices is one message, and so is its end", async () => {
  const names = Array.from({ length: 200 }, (_, i) => `gw-${i}`);
  const world = await withAlert([...names, "elsewhere"]);
  // The broker notices each device when its keep-alive runs out, which spreads an outage over a minute and a half.
  for (const [index, name] of names.entries()) {
    await world.cut(name);
    if (index === 120) await world.pass(1);
  }
  await world.pass(3);
  expect(world.webhook.messages).toEqual([]);
  expect(Object.fromEntries(world.metrics)).toMatchObject({ DevicesOnline: 1, DevicesOffline: 200 });
  await world.pass(6);
  for (const name of names) await world.connect(name);
  await world.pass(3);
  const [begun, ended, ...others] = world.webhook.messages;
  expect([begun.text, begun.events.length, others]).toEqual([expect.stringContaining("Offline (200)"), 200, []]);
  const ids = ({ events }, resolved) => events.flatMap((event) => (event.resolved === resolved ? event.id : [])).sort();
  expect(ids(ended, true)).toEqual(ids(begun, false));
});

test("a link that flaps for two hours causes a few messages, and the last one says that it is back", async () => {
  const world = await withAlert(["gw"], { for: "0s" });
  for (let flap = 0; flap < 60; flap++) {
    await world.cut("gw");
    await world.pass(1);
    await world.connect("gw");
    await world.pass(1);
  }
  await world.pass(35);
  expect(world.webhook.messages.length).toBeLessThanOrEqual(10);
  expect(world.webhook.events().at(-1)).toMatchObject({ resolved: true });
});

test("a short outage and a device outside `where` are listed as events, but send nothing", async () => {
  const world = await withAlert(["brief", "test"], { where: "drover.name != test" });
  await Promise.all(["brief", "test"].map(world.cut));
  await world.pass(2);
  await world.connect("brief");
  await world.pass(10);
  const events = await world.all("query/events", { sinceMs: 3_600_000 });
  expect(events.map(({ device, resolved }) => `${device} ${resolved}`).sort()).toEqual([
    "brief false",
    "brief true",
    "test false",
  ]);
  expect(world.webhook.attempts).toBe(0);
});

test("a webhook that is down gets its messages later, in order and once", async () => {
  const world = await withAlert(["gw"]);
  world.webhook.status = 503;
  await world.cut("gw");
  await world.pass(30);
  await world.connect("gw");
  await world.pass(30);
  expect(world.webhook.attempts).toSatisfy((attempts) => attempts > 1 && attempts < 30);
  world.webhook.status = 200;
  await world.pass(10);
  expect(world.webhook.events().map(({ resolved }) => resolved)).toEqual([false, true]);
});

test("a failing workload, a device's problem and a rollout that pauses each reach the webhook", async () => {
  const world = await withAlert(["gw"], {
    events: ["workload.failing", "device.problem", "rollout.paused"],
    for: "0s",
  });
  await world.apply(deployment("d", { a: { image: "app" } }, { all: true, rollout: { onFailure: "pause" } }));
  await world.drain();
  const {
    revision,
    digest,
    workloads: [{ hash }],
  } = world.targetOf("gw");
  const conditions = [{ reason: "DiskLow", message: "<!channel> the disk is running low" }];
  await world.report("gw", { revision, digest, conditions, workloads: [{ name: "a", hash, state: "failed" }] });
  await world.services.queue.wakeRollouts("schedule");
  await world.pass(3);
  const subjects = world.webhook
    .events()
    .map(({ type, device, workload, deployment }) => [type, device, workload, deployment]);
  expect(subjects.sort()).toEqual([
    ["device.problem", "gw", null, null],
    ["rollout.paused", null, null, "d"],
    ["workload.failing", "gw", "a", "d"],
  ]);
  expect(world.webhook.messages.map(({ text }) => text).join()).not.toContain("<!channel>");
});

test("a quiet fleet costs the same to watch, whatever its size", async () => {
  const countCalls = async (size) => {
    const world = await withAlert(Array.from({ length: size }, (_, i) => `gw-${i}`));
    await world.pass(2);
    world.calls.length = 0;
    await world.pass(1);
    return world.calls.length;
  };
  expect(await countCalls(50)).toBe(await countCalls(1));
});

test("a workload that fails again soon after its recovery gets an event that is later than the recovery", async () => {
  const world = await withAlert(["gw"]);
  await world.apply(deployment("d", { a: { image: "app" } }, { all: true }));
  await world.drain();
  for (const state of ["failed", "running", "failed"]) {
    await world.acknowledge("gw", state);
    await world.pass(1);
    world.clock += 1000;
  }
  const events = (await world.all("query/events", { sinceMs: 3_600_000 })).sort((a, b) => a.time.localeCompare(b.time));
  expect(events.map(({ resolved }) => resolved)).toEqual([false, true, false]);
});
