import { expect, test, vi } from "vitest";
import { reconcile } from "../../functions/reconcile/shard.ts";
import { keys, shardFor } from "../../functions/store/keys.ts";
import { deployment } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

const shop = (tag) =>
  deployment("shop", { app: { image: `r.test/app:${tag}` } }, { all: undefined, where: "site == north" });

/** The deletion of a selector's last deployment has been committed, and not yet reconciled. */
async function withDeletedSelector() {
  const world = await makeWorld();
  await world.online("gw");
  await world.change({ type: "set", device: "gw", properties: { site: "north" } });
  await world.apply(shop(1));
  await world.drain();
  await world.change({ type: "delete", deployments: ["shop"], devices: [] });
  return world;
}

async function expectToReachDevice(world, tag) {
  await world.apply(shop(tag));
  await world.drain();
  expect(JSON.stringify(world.targetOf("gw").workloads)).toContain(`r.test/app:${tag}`);
}

test("a selector that returns has its devices, wherever the reconcile that dropped it died", async () => {
  for (let [effects, hasDied] = [0, true]; hasDied; effects++) {
    const world = await withDeletedSelector();
    let left = effects;
    world.beforeEffect = () => {
      if (left-- <= 0) throw new Error("the function died");
    };
    hasDied = await reconcile(world.services, shardFor("gw"), () => true).then(
      () => false,
      () => true,
    );
    world.beforeEffect = () => {};
    for (const tag of [2, 3]) await expectToReachDevice(world, tag);
  }
});

test("a worker that has fallen behind does not drop the list of a selector that has returned", async () => {
  const world = await withDeletedSelector();
  const { table } = world.services.store;
  const remove = table.delete.bind(table);
  const overtake = vi.spyOn(table, "delete").mockImplementationOnce(async (list) => {
    await expectToReachDevice(world, 2);
    await remove(list);
  });
  await expect(reconcile(world.services, shardFor("gw"), () => true)).rejects.toThrow("changed by another writer");
  expect(overtake.mock.calls[0][0].key.sk).toMatch(/^selector#/);
  await expectToReachDevice(world, 3);
});

test("a worker that has fallen behind does not undo the facts that were indexed after its change", async () => {
  const world = await makeWorld();
  await world.online("gw");
  await world.change({ type: "set", device: "gw", properties: { site: "north" } });
  const { table } = world.services.store;
  const [put, work] = [table.putUnlessNewer.bind(table), () => reconcile(world.services, shardFor("gw"), () => true)];
  vi.spyOn(table, "putUnlessNewer").mockImplementationOnce(async (...row) => {
    await table.put(keys.recomputeRequest("gw"), { facts: { "drover.agent": "9.0" }, factsVersion: 1 });
    await work();
    await put(...row);
  });
  await expect(work()).rejects.toThrow("changed by another writer");
  await world.drain();
  expect((await table.get(keys.properties("gw"))).body).toMatchObject({ site: "north", "drover.agent": "9.0" });
});

/** Runs `overtake` at a worker's first call of `method`: after it if that is a read, and otherwise before it. */
function overtakeAt(world, method, overtake) {
  const { table } = world.services.store;
  const call = table[method].bind(table);
  vi.spyOn(table, method).mockImplementationOnce(async (...args) => {
    const read = method === "page" ? await call(...args) : undefined;
    await overtake();
    return read ?? call(...args);
  });
  return reconcile(world.services, shardFor("gw"), () => true).catch((error) => {
    expect(error.name).toBe("WriteConflictError");
  });
}

test("a worker that has fallen behind does not take a device off a list that it has joined again", async () => {
  const world = await makeWorld();
  await world.online("gw");
  await world.change({ type: "set", device: "gw", properties: { site: "north" } });
  await world.apply(shop(1));
  await world.drain();
  await world.change({ type: "set", device: "gw", properties: { site: "south" } });
  await overtakeAt(world, "update", async () => {
    await world.change({ type: "set", device: "gw", properties: { site: "north" } });
    await reconcile(world.services, shardFor("gw"), () => true);
  });
  await expectToReachDevice(world, 2);
});

const sites = [
  ["north", "south", "north"],
  ["south", "north", "south"],
  ["west", "north", "south"],
];
const stalls = ["page", "putUnlessNewer", "update"].flatMap((method) => sites.map((three) => [method, ...three]));

test.each(stalls)("a worker that stalls at %s does not undo facts that go %s, %s, %s", async (method, ...three) => {
  const world = await makeWorld();
  const { table } = world.services.store;
  const report = (factsVersion) =>
    table.put(keys.recomputeRequest("gw"), { facts: { site: three[factsVersion - 1] }, factsVersion });
  await world.online("gw");
  await world.apply(shop(1));
  await world.drain();
  const serve = async (version) => {
    await report(version);
    await reconcile(world.services, shardFor("gw"), () => true);
  };
  await serve(1);
  await report(2);
  await overtakeAt(world, method, () => serve(3));
  await world.drain();
  expect((await table.get(keys.properties("gw"))).body).toMatchObject({ site: three[2] });
  if (three[2] === "north") await expectToReachDevice(world, 2);
  else expect(world.targetOf("gw").workloads).toEqual([]);
});
