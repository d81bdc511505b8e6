import { expect, test, vi } from "vitest";
import { withResolvers } from "../../core/util/promises.ts";
import { reconcile } from "../../functions/reconcile/shard.ts";
import { advanceRollouts } from "../../functions/rollouts/rollouts.ts";
import { keys, shards } from "../../functions/store/keys.ts";
import { deployment, deviceDocument } from "../support/documents.ts";
import { cliFor } from "./cli.ts";
import { fleetOf, namesOf, release } from "./rollout-fleet.ts";
import { makeWorld } from "./world.ts";

const policy = { waves: [1, "50%", "100%"], soak: "2m" };

test("of 200 devices, a release that crashes reaches only its first wave, and is rolled back with nobody watching", async () => {
  const world = await fleetOf(200);
  for (const { operations } of world.simulated.values()) operations.length = 0;
  const bad = release("crash", { waves: [2, "10%", "100%"], soak: "2m", onFailure: "rollback" });
  await world.apply(bad);
  await world.minutes(2);

  expect([await world.state(), new Set(world.images().split(" "))]).toEqual(["rolled-back", new Set(["v1"])]);
  const touched = [...world.simulated.values()].filter(({ operations }) => operations.length > 0);
  expect(
    touched.map(({ name, operations }) => `${name}: ${operations.filter((one) => /^(run|remove)/.test(one))}`),
  ).toEqual(["gw-000", "gw-001"].map((name) => `${name}: remove a,run a,remove a,run a`));
  await expect(world.apply(bad)).rejects.toThrow("--retry");
  await world.change({ type: "apply", documents: [bad], retry: true });
  expect(await world.state()).toBe("running");
});

// Stalled before it reads the board, the run saves all of it. Stalled afterward, it saves a shard but not the head.
test.for(["before", "after"])(
  "a run that stalls %s reading the board does not make it forget the canary",
  async (when) => {
    const world = await fleetOf(2);
    const { services } = world;
    await world.apply(release("v2", policy));
    for (const shard of shards) await reconcile(services, shard, () => true);

    const { table } = services.store;
    const [get, stall, resume] = [table.get.bind(table), withResolvers(), withResolvers()];
    const spy = vi.spyOn(table, "get").mockImplementation(async (key, ...rest) => {
      if (key.pk !== keys.board("").pk) return get(key, ...rest);
      spy.mockRestore();
      const early = await get(key, ...rest);
      stall.resolve();
      await resume.promise;
      return when === "after" ? early : get(key, ...rest);
    });
    const stalled = advanceRollouts(services);
    await stall.promise;
    await world.minutes(1);
    expect(world.images()).toBe("v2 v1");

    resume.resolve();
    await stalled;
    // Another instance has nothing of the board in its cache.
    await advanceRollouts({ ...services, store: { ...services.store } });
    await world.converge();
    expect(world.images()).toBe("v2 v1");
  },
);

test("waves follow their soak time; an overtaking apply moves no one out of turn; who was away gets only the last", async () => {
  const world = await fleetOf(5);
  await world.setOnline("gw-004", false);
  await world.apply(release("v2", policy));
  await world.minutes(1);
  expect(world.images()).toBe("v2 v1 v1 v1 v1");
  await world.minutes(1);
  expect(world.images()).toBe("v2 v2 v2 v1 v1");

  await world.apply(release("v3", policy));
  await world.minutes(0);
  expect(world.images()).toBe("v3 v2 v2 v1 v1");
  await world.minutes(6);
  expect([await world.state(), world.images()]).toEqual(["completed", "v3 v3 v3 v3 v1"]);
  await world.setOnline("gw-004", true);
  await world.converge();
  expect(world.simulated.get("gw-004").operations.join()).toBe("run a,remove a,run a");

  // The revision that was overtaken never completed.
  await world.change({ type: "rollback", deployment: "d" });
  await world.converge();
  expect(world.images()).toBe("v1 v1 v1 v1 v1");
  await expect(world.change({ type: "rollback", deployment: "d" })).rejects.toThrow("no earlier revision");
});

test("a failure pauses it, resume goes past that, and abort leaves each device as it is", async () => {
  const world = await fleetOf(4);
  await world.apply(release("crash", { ...policy, waves: [1, 2, 3] }));
  await world.minutes(3);
  expect([await world.state(), world.images()]).toEqual(["paused", "crash v1 v1 v1"]);
  await world.steer("resume");
  await world.minutes(0);
  await world.steer("abort");
  await world.change({ type: "set", device: "gw-003", properties: { unrelated: 1 } });
  await world.minutes(3);
  expect([await world.state(), world.images()]).toEqual(["aborted", "crash crash v1 v1"]);
  await expect(world.steer("resume")).rejects.toThrow("is aborted");
  expect((await world.call("query/why", { device: "gw-003", workload: "a" })).waitingFor).toEqual([
    expect.stringContaining("aborted"),
  ]);
});

test("a new selector, a deletion and an edit of several devices go in waves too", async () => {
  const world = await fleetOf(3);
  const slow = { waves: [1, 2], soak: "1m" };
  const tagged = (tag) => namesOf(3).map((name) => deviceDocument(name, { properties: { tag } }));
  await world.apply(...tagged("v1"), release("${{ properties.tag }}", slow));
  await world.minutes(0);
  expect(await world.state()).toBe("completed");

  await world.apply(...tagged("v2"));
  await world.minutes(0);
  expect(world.images()).toBe("v2 v1 v1");
  await world.minutes(3);
  await world.apply({ ...release("v2", slow), all: undefined, devices: ["gw-002"] });
  await world.minutes(0);
  expect(world.images()).toBe("- v2 v2");
  await world.minutes(2);
  await world.change({ type: "delete", deployments: ["d"], devices: [] });
  await world.minutes(1);
  expect([await world.state(), world.images()]).toEqual(["completed", "- - -"]);
});

test("a device that only loses the workload is no canary for a release that also narrows its selector", async () => {
  const world = await fleetOf(4);
  await world.apply(release("crash", { waves: [1], soak: "1m" }, { all: undefined, where: "drover.name != gw-000" }));
  await world.minutes(3);
  expect([await world.state(), world.images()]).toEqual(["paused", "v1 crash v1 v1"]);
  await world.apply(release("v2", { waves: [1], soak: "1m" }, { all: undefined, where: "drover.name != gw-000" }));
  await world.minutes(4);
  expect([await world.state(), world.images()]).toEqual(["completed", "- v2 v2 v2"]);
});

test.each([
  ["leaves the selector", (world) => world.change({ type: "set", device: "gw-000", properties: { out: true } }), "-"],
  [
    "is taken over by another deployment",
    (world) => world.apply(deployment("other", { a: { image: "own" } }, { devices: ["gw-000"], priority: 5 })),
    "own",
  ],
])("a canary that %s proves nothing, and another takes its place", async (_, move, image) => {
  const selector = { all: undefined, where: "!(out == true)" };
  const world = await fleetOf(4, release("v1", undefined, selector));
  await world.apply(release("v2", { waves: [1], soak: "5m" }, selector));
  await world.minutes(1);
  await move(world);
  await world.minutes(4);
  expect(world.images()).toBe(`${image} v2 v1 v1`);
  expect((await world.rollout()).devices).toEqual({ silent: 1, soaking: 1, waiting: 2 });
});

test("a device that joins a rollout and is admitted later does not supersede the wait for it", async () => {
  const selector = { all: undefined, where: "!(out == true)" };
  const world = await fleetOf(2, release("v1", undefined, selector));
  await world.change({ type: "set", device: "gw-001", properties: { out: true } });
  const { watch } = await world.apply(release("v2", { waves: [1], soak: "2m" }, selector));
  await world.minutes(0);
  await world.change({ type: "set", device: "gw-001", properties: { out: false } });
  await world.minutes(6);
  const { json } = await cliFor(world)("wait", String(watch.change), "--settle", "0s", "-o", "json");
  expect(json.counts).toMatchObject({ done: 2, superseded: 0 });
});

test("whichever write a step dies at, and however many functions take it at once, each device moves once", async () => {
  const world = await fleetOf(4);
  await world.apply(release("v2", { waves: [1, 2, 3], soak: "0s" }));
  for (let death = 1; (await world.state()) === "running"; death++) {
    let effects = 0;
    world.beforeEffect = () => {
      if (++effects === death % 5) throw new Error("died");
    };
    await Promise.allSettled([advanceRollouts(world.services), advanceRollouts(world.services)]);
    world.beforeEffect = () => {};
    await world.converge();
  }
  expect([await world.state(), world.images()]).toEqual(["completed", "v2 v2 v2 v2"]);
  const { items } = await world.call("query/history", { name: "d" });
  expect(items.filter(({ acts }) => acts[0].action === "rollout admitted")).toHaveLength(4);
});

test("the plan of an undrain lists a restart with --pull that the drain has held back", async () => {
  const world = await fleetOf(1, release("v1", undefined, {}, { drain: "keep" }));
  // The device gets both changes in one spec.
  await cliFor(world)("restart", "gw-000", "a", "--pull", "--no-wait");
  await world.change({ type: "drain", device: "gw-000" });
  await world.converge();
  const { items } = await world.call("query/plan", { proposal: { type: "undrain", device: "gw-000" } });
  expect(items).toMatchObject([{ moves: [{ workload: "a", action: "restart" }], stops: ["a"] }]);
});

test("a commit that was checked against an older catalog is refused", async () => {
  const world = await makeWorld();
  const proposal = { type: "apply", documents: [release("v1")] };
  const { head } = await world.call("query/plan", { proposal });
  await world.apply(deviceDocument("meanwhile"));
  await expect(world.call("changes", { proposal, id: "checked-1", after: head, exactly: true })).rejects.toThrow("409");
  expect(await world.all("query/deployments")).toEqual([]);
});
