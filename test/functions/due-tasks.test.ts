import { expect, test } from "vitest";
import { keys, shardFor } from "../../functions/store/keys.ts";
import { sweepDeliveries } from "../../functions/sweep/due-tasks.ts";
import { deployment } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

test("a backlog of deliveries is read a page at a time, and the last of them is still resent and counted", async () => {
  const world = await makeWorld();
  await world.online("gw");
  await world.apply(deployment("shop", { app: { image: "r.test/app:1" } }));
  await world.drain();
  world.clock += 60_000;
  const notDue = { revision: 1, resends: 0, dueAt: world.clock + 3_600_000 };
  for (let [i, written] = [0, 0]; written < 2500; i++)
    if (shardFor(`d-${i}`) === shardFor("gw"))
      await world.services.store.table.put(keys.pendingDelivery(`d-${i}`), notDue, written++);
  const sweepAndCountResends = async () => {
    world.sent.length = 0;
    await sweepDeliveries(world.services, () => true);
    return world.sent.filter(({ device, type }) => device === "gw" && type === "target").length;
  };
  for (const pass of ["first", "second"]) {
    world.metrics.clear();
    const resends = [await sweepAndCountResends(), await sweepAndCountResends(), await sweepAndCountResends()];
    expect(resends, pass).toEqual([0, 0, 1]);
    expect(world.metrics.get("PendingDeliveries"), pass).toBe(2501);
    world.clock += 600_000;
  }
});
