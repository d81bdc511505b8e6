import { expect, test } from "vitest";
import { Catalogs } from "../../functions/store/catalogs.ts";
import { sweep } from "../../functions/sweep/sweep.ts";
import { findIndexProblem } from "../../simulation/cloud/index-check.ts";
import { deployment } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

const day = 86_400_000;
const app = (name, tag, others) =>
  deployment(name, { [name]: { image: `app:${tag}` }, ...others }, { where: "drover.name != x" });
const listItems = (world) =>
  [...world.table.backup()].flatMap(([pk, items]) => [...items.keys()].map((sk) => `${pk} ${sk}`));
const readsOf = async (world, task) => {
  world.calls.length = 0;
  await task();
  return world.calls.length;
};

async function tidy(world, days = 0) {
  world.clock += days * day;
  await world.drain();
  await sweep(world.services);
  await world.drain();
}

test("old history and what only it refers to are deleted, and what a device runs or can roll back to stays", async () => {
  const world = await makeWorld();
  await world.online("gw-1", "gone");
  await world.change({ type: "delete", devices: ["gone"], deployments: [], force: true });
  // The target keeps referring to the first revision for the workload that does not change.
  const steady = { steady: { image: "app:1", env: { K: { secret: "key" } } } };
  await world.setSecret("key", "first");
  await world.setSecret("key", "second");
  for (let tag = 1; tag <= 60; tag++) await world.apply(app("a", tag, steady));
  await tidy(world);
  const before = listItems(world);
  await tidy(world, 364);
  expect(listItems(world).filter((key) => key.startsWith("changes"))).toEqual(
    before.filter((key) => key.startsWith("changes")),
  );

  world.clock += 2 * day;
  await world.apply(app("b", 1));
  await tidy(world);
  const after = listItems(world);
  const count = (items, prefix) => items.filter((key) => key.startsWith(prefix)).length;
  expect([
    count(after, "changes"),
    count(after, "secret#"),
    count(after, "tokens"),
    after.filter((key) => key.includes("gone#")),
  ]).toEqual([0, 1, 0, []]);
  // These are one catalog, the 50 good revisions of a, its first one, and that of b.
  expect(count(after, "blob#")).toBe(53);

  world.services.store.catalogs = new Catalogs(world.services.store.table);
  expect((await world.all("query/devices"))[0].problems).toEqual([]);
  expect((await world.all("query/history")).map(({ acts }) => acts[0].name)).toEqual(["b"]);
  await expect(world.call("query/change", { change: 3 })).rejects.toThrow("older than the history's retention");
  await world.change({ type: "rollback", deployment: "a" });
  await world.drain();
  expect(world.targetOf("gw-1").workloads[0].inputs.image).toBe("app:59");
});

test("the catalog of a commit that lost a race is collected, and the revision that its retry used stays", async () => {
  const blobsAfter = async (applyAll) => {
    const world = await makeWorld();
    await applyAll(world, [app("a", 1), app("b", 1), app("c", 1)]);
    await tidy(world);
    world.clock += 366 * day;
    await world.apply(app("d", 1));
    await tidy(world);
    return listItems(world).filter((key) => key.startsWith("blob#"));
  };
  const raced = await blobsAfter((world, documents) => Promise.all(documents.map((one) => world.apply(one))));
  const calm = await blobsAfter((world, documents) => world.apply(...documents));
  expect(raced.sort()).toEqual(calm.sort());
});

test("a table of release 0.1.0 is indexed while in use, and keeps its history until a retention is set", async () => {
  const world = await makeWorld();
  await world.online("gw-1", "gw-2");
  await world.apply(app("a", 1));
  await world.drain();
  const released = [...world.table.backup()].filter(([pk]) => pk !== "settings");
  const withoutIndex = ([sk, item]) => {
    if (/^(p|selector)#/.test(sk)) return [];
    return [
      [
        sk,
        sk === "cursor" ? { ...item, body: { S: JSON.stringify({ change: JSON.parse(item.body.S).change }) } } : item,
      ],
    ];
  };
  world.table.restore(new Map(released.map(([pk, items]) => [pk, new Map([...items].flatMap(withoutIndex))])));
  expect(await findIndexProblem(world.services.store)).toContain("property row");

  const { watch } = await world.apply(app("a", 2));
  expect(await world.all("query/progress", { watch, settleMs: 0 })).toHaveLength(2);
  await tidy(world, 400);
  expect([await findIndexProblem(world.services.store), (await world.all("query/history")).length]).toEqual([
    undefined,
    4,
  ]);
  await world.call("retention", { retentionMs: 30 * day });
  await tidy(world);
  expect(await world.all("query/history")).toHaveLength(1);
});

test("history NAME and rollback take as many reads after many other changes as after few", async () => {
  const world = await makeWorld();
  for (const tag of [1, 2]) await world.apply(app("a", tag));
  const costs = [];
  for (const more of [5, 120]) {
    for (let tag = 0; tag < more; tag++) await world.apply(app("b", `${more}-${tag}`));
    await tidy(world);
    const proposal = { type: "rollback", deployment: "a" };
    await world.call("query/plan", { proposal });
    costs.push(
      await readsOf(world, () =>
        Promise.all([world.all("query/history", { name: "a" }), world.call("query/plan", { proposal })]),
      ),
    );
  }
  expect(costs[1]).toBe(costs[0]);
});

test("a revision among 2,000 deployments stores under 10 KB, and the catalog reads back whole", async () => {
  const world = await makeWorld();
  const documents = Array.from({ length: 2000 }, (_, i) => app(`d-${i}`, 1));
  await world.change({ type: "apply", documents, folder: "0123456789abcdef" });
  await world.apply(app("d-7", 2));
  world.calls.length = 0;
  await world.apply(app("d-7", 3));
  expect(
    world.calls.flatMap(({ written }) => written).reduce((sum, item) => sum + JSON.stringify(item).length, 0),
  ).toBeLessThan(10_000);
  world.services.store.catalogs = new Catalogs(world.services.store.table);
  const stored = await world.all("query/deployments");
  expect([stored.length, stored.find(({ name }) => name === "d-7").workloads]).toEqual([
    2000,
    { "d-7": { image: "app:3" } },
  ]);
});
