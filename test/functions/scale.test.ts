// The counts that `npm run bench -- scale` shows at large sizes, held here at small ones.
import { expect, test, vi } from "vitest";
import {
  applying,
  awaitWorkloads,
  base,
  deployment,
  followRollout,
  privateRegistry,
  startScene,
  submit,
} from "../../bench/scale/scenarios.ts";
import { readPlan } from "../../cli/client/read-plan.ts";
import { OverviewReader } from "../../cli/console-server/overview.ts";
import { listInTransition } from "../../core/status/device-status.ts";
import { WaitTracker } from "../../core/wait/tracker.ts";
import { reconcile } from "../../functions/reconcile/shard.ts";
import { advanceRollouts } from "../../functions/rollouts/rollouts.ts";
import { readShardActivity } from "../../functions/store/activity.ts";
import { keys, shards } from "../../functions/store/keys.ts";

const size = 600;
const early = (tag) => applying(deployment("early", "ring == early", { probe: `registry.example/probe:${tag}` }));

test("plans, waits, rollouts and the console read only the devices that they concern", async () => {
  const scene = await startScene(size);
  const { cloud, fleet } = scene;
  const readUnits = async (task) => (await cloud.meter(task)).api.readUnits;
  expect(await readUnits(() => readPlan(cloud.client, early(1)))).toBeLessThan(0.2 * size + 6);
  await submit(scene, early(1));
  expect((await cloud.meter(() => fleet.tick())).reconcile.readUnits).toBeLessThan(size / 2);
  await fleet.settle();
  expect(
    await readUnits(async () => expect((await readPlan(cloud.client, early(2))).items).toHaveLength(6)),
  ).toBeLessThan(50);

  const target = await submit(scene, applying(base("registry.example/app:2")));
  let polls = 0;
  const requests = vi.spyOn(cloud.client, "all");
  expect(await readUnits(async () => (polls = await awaitWorkloads(scene, target)))).toBeLessThan(
    3 * size + 40 * polls,
  );

  // A device is read again when it runs and when it has settled, but not for saying that it is pulling.
  const named = requests.mock.calls.flatMap(([route, { devices = [] }]) => (route === "query/progress" ? devices : []));
  expect(named.length).toBeLessThan(2 * size + 10 * polls);

  await fleet.wait(60_000);
  const excesses = [];
  cloud.onRolloutStep = ({ readUnits }, reports) => excesses.push(readUnits - (excesses.length > 0 ? reports : 0));
  await submit(scene, applying(base(`${privateRegistry}/app:3`, { rollout: { waves: [1, "10%"], soak: "10s" } })));
  const began = cloud.now;
  expect(await followRollout(scene, "base")).toMatchObject({ state: "completed", admitted: size, failed: [] });
  // Each wave takes 30 s to pull and 10 s to soak, so waiting for a sweep between the waves would show.
  expect(cloud.now - began).toBeLessThan(3 * 65_000);
  expect(Math.max(...excesses)).toBeLessThan(200);

  await fleet.wait(120_000);
  const reader = new OverviewReader(cloud.client);
  await reader.read(true);
  expect(await readUnits(() => reader.read(false))).toBeLessThan(20);
  await submit(scene, { type: "set", device: "gw-1", properties: { note: "moved" } });
  await fleet.tick();
  expect((await reader.read(false)).devices.find(({ name }) => name === "gw-1").properties.note).toBe("moved");
});

test("a wait does not read a device again for a report from before its change", async () => {
  const scene = await startScene(100);
  await submit(scene, applying(base("registry.example/app:2")));
  await scene.fleet.settle();
  const target = await submit(scene, applying(base("registry.example/app:3")));
  const requests = vi.spyOn(scene.cloud.client, "all");
  await awaitWorkloads(scene, target);
  const [, second] = requests.mock.calls.filter(([route]) => route === "query/progress");
  expect(second[1].devices).toHaveLength(10);
});

test("a rollout knows every device if the reconcile that seeds its board is paged, dies, or never runs", async () => {
  const scene = await startScene(4000);
  const { cloud } = scene;
  const { reconcile: services, rollouts } = cloud.services;
  await submit(scene, applying(base("registry.example/app:2", { rollout: { waves: [1], soak: "1h" } })));
  const cursorOf = (shard) => services.store.table.get(keys.cursor(shard));
  for (const shard of shards.slice(1)) {
    const before = await cursorOf(shard);
    await reconcile(services, shard, () => false);
    expect((await cursorOf(shard)).body.partial).toBeDefined();
    if (shard === 1) await services.store.table.put(keys.cursor(shard), before.body);
    if (shard !== 2) await reconcile(services, shard, () => true);
  }
  const read = async () => (await cloud.client.call("query/rollouts", { names: ["base"] })).items[0];
  await advanceRollouts(rollouts);
  expect((await read()).admitted).toBe(0);
  cloud.now += 120_000;
  const { all } = await cloud.meter(() => cloud.invoke("rollouts", () => advanceRollouts(rollouts)));
  expect(await read()).toMatchObject({ admitted: 1, devices: { waiting: 4000 } });
  // Only one shard and the rest of another had to be scanned.
  expect(all.readUnits).toBeLessThan(4000 / 8 + 200);
});

test("a reader of activity gets the targets that a change has written, page by page, and a rollout does not", async () => {
  const scene = await startScene(300);
  const { cloud, fleet } = scene;
  const since = cloud.now;
  await submit(scene, applying(base("registry.example/app:2")));
  await fleet.settle();
  const { items } = await cloud.client.all("query/activity", { since });
  expect(items.filter(({ part }) => part === "target")).toHaveLength(300);
  const read = (query) => readShardActivity(cloud.services.api.store, 0, { since, limit: 1000, ...query });
  const paged = [];
  for (let page = await read({ withChanges: true, limit: 7 }); page.length > 0; ) {
    paged.push(...page);
    page = await read({ withChanges: true, limit: 7, after: page.at(-1) });
  }
  expect(paged).toEqual(await read({ withChanges: true }));
  expect(await read()).toEqual(paged.filter(({ part }) => part !== "target"));
});

test("a plan reads adjacent devices together, and finds each one however many others lie between them", async () => {
  const scene = await startScene(size);
  const { cloud, fleet } = scene;
  const slotted = (name, i) => ({ apiVersion: "drover/v1", kind: "Device", name, properties: { slot: i % 10 } });
  await submit(scene, applying(...fleet.names.map(slotted)));
  for (const outOfTen of [10, 9, 5, 1]) {
    const chosen = fleet.names.filter((_, i) => i % 10 < outOfTen);
    const where = `slot < ${outOfTen}`;
    const change = (tag) => applying(deployment("some", where, { some: `registry.example/some:${tag}` }));
    await submit(scene, change(1));
    await fleet.settle();
    await fleet.wait(10_000);
    let rows: string[];
    const { api } = await cloud.meter(async () => {
      rows = (await readPlan(cloud.client, change(2))).items.map(({ device, stops }) => `${device} ${stops}`);
    });
    expect(rows.sort()).toEqual(chosen.map((name) => `${name} some`).sort());
    expect(api.readUnits).toBeLessThan(chosen.length + 50);
    if (outOfTen === 10) expect(api.calls).toBeLessThan(size / 5);
  }
});

test("a command with --where and a pin read only the devices that match", async () => {
  const scene = await startScene(size);
  await scene.fleet.wait(60_000);
  const where = "ring == early";
  for (const request of [
    { type: "drain", where },
    { type: "pin", where, deployment: "base" },
  ]) {
    const { api } = await scene.cloud.meter(() => submit(scene, request));
    const { reconcile } = await scene.cloud.meter(() => scene.fleet.tick());
    expect(api.readUnits + reconcile.readUnits, request.type).toBeLessThan(size / 2);
  }
  expect((await scene.cloud.client.all("query/pins", {})).items).toHaveLength(6);
});

test("the index of activity lets a wait skip a status only if that cannot settle the workload", () => {
  const status = (row, online = true, conditions = []) => ({
    presence: { online },
    report: { conditions, workloads: [{ name: "app", state: "pulling", ...row }] },
  });
  expect(listInTransition(status({}))).toEqual(["app"]);
  for (const news of [
    status({ state: "running" }),
    status({ state: "retrying" }),
    status({ failures: 1 }),
    status({ drain: "failed" }),
    status({}, false),
    status({}, true, [{ reason: "DiskFull" }]),
  ])
    expect(listInTransition(news)).toEqual([]);

  const tracker = new WaitTracker(false);
  const workloads = ["app", "db"].map((workload) => ({ workload, verdict: "pending" }));
  tracker.update([], [{ device: "gw", workloads }]);
  expect(tracker.waitsOnlyFor("gw", ["app", "db", "other"])).toBe(true);
  expect(tracker.waitsOnlyFor("gw", ["app", "other"])).toBe(false);
});

test("a large rollout finds the devices that join it, and says when its counts are old", async () => {
  const scene = await startScene(300);
  const { cloud, fleet } = scene;
  const beta = (where) => applying(deployment("beta", where, { app: "registry.example/beta:1" }, { priority: 5 }));
  await submit(scene, beta("ring == early"));
  await submit(scene, applying(base("registry.example/app:2", { rollout: { waves: [1, "100%"], soak: "1h" } })));
  const read = async () => (await cloud.client.call("query/rollouts", { names: ["base"] })).items[0];
  await fleet.wait(10_000);
  const before = (await read()).devices.waiting;
  await submit(scene, beta("site == site-100"));
  await fleet.wait(70_000);
  expect((await read()).devices.waiting).toBe(before + 2);
  cloud.now += 600_000;
  expect((await read()).reason).toContain("10 minutes old");
});
