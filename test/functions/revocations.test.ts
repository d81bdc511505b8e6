import { expect, test, vi } from "vitest";
import { sweep } from "../../functions/sweep/sweep.ts";
import { deployment } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

const forget = (world, devices) => world.change({ type: "delete", deployments: [], devices, force: true });

test("deleting many devices revokes a few at once, and sweep revokes and deletes the rest", async () => {
  const world = await makeWorld();
  const names = Array.from({ length: 100 }, (_, i) => `gw-${i}`);
  const secret = await world.token({ uses: names.length, device: "*" });
  for (const name of names) await world.enroll(name, { secret });
  await world.drain();
  const remove = vi.spyOn(world.services.identities, "remove");

  await forget(world, names);
  await world.drain();
  expect(names.length - world.active.size).toBeLessThanOrEqual(32);
  await sweep(world.services);
  expect(world.active.size).toBe(0);
  await sweep(world.services);
  await sweep(world.services);
  expect(remove.mock.calls.map(([, thing]) => thing).sort()).toEqual(names.map((name) => `test_${name}`).sort());
});

test("a revocation that fails holds up no deployment, and is not lost", async () => {
  const world = await makeWorld();
  await world.online("gw-1", "gw-2");
  const revoke = vi.spyOn(world.services.identities, "revoke").mockRejectedValue(new Error("throttled"));
  await forget(world, ["gw-1"]);
  const { watch } = await world.apply(deployment("d", { a: { image: "app" } }));
  await world.drain();
  expect(await world.call("query/progress", { watch, settleMs: 0 })).toMatchObject({ reconciled: true });
  expect(world.active.size).toBe(2);
  revoke.mockRestore();
  await sweep(world.services);
  expect(world.active.size).toBe(1);
});

test("a name that is enrolled again is sent nothing while its earlier certificate is still active", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  const revoke = vi.spyOn(world.services.identities, "revoke").mockRejectedValue(new Error("throttled"));
  await forget(world, ["gw-1"]);
  await world.drain();
  world.sent.length = 0;
  await world.enroll("gw-1");
  await world.drain();
  expect(await world.all("query/devices")).toMatchObject([{ conditions: [{ reason: "RevocationFailed" }] }]);
  await world.connect("gw-1", { sync: true });
  await world.report("gw-1");
  expect(world.sent.filter(({ type }) => type === "target")).toEqual([]);

  revoke.mockRestore();
  world.clock += 60_000;
  await sweep(world.services);
  await world.drain();
  expect([world.active.size, world.targetOf("gw-1")]).toEqual([1, expect.anything()]);
});
