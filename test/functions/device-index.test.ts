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
    await table.put(keys.recomputeRequest("gw"), { facts: { "drover.agent": "9.0" } });
    await work();
    await put(...row);
  });
  await expect(work()).rejects.toThrow("changed by another writer");
  await world.drain();
  expect((await table.get(keys.properties("gw"))).body).toMatchObject({ site: "north", "drover.agent": "9.0" });
});
