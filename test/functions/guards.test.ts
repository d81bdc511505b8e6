import { randomUUID } from "node:crypto";
import { expect, test, vi } from "vitest";
import { deployment, deviceDocument } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

const image = "r.test/app:1";
const needing = (name, other, fields) =>
  deployment(name, { [name]: { image, dependsOn: { [other]: "running" } } }, fields);
const head = async (world) => (await world.call("query/fleet")).head;

async function refusal(world, proposal, guards) {
  const before = await head(world);
  const error = await world.call("changes", { proposal, guards, id: randomUUID(), after: 0 }).then(
    () => undefined,
    (e) => e,
  );
  if (error) expect(await head(world)).toBe(before);
  return error?.code;
}

const applying = (...documents) => ({ type: "apply", documents });

test("the server refuses a dependency cycle across deployments, however a device comes to have it", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  await world.apply(needing("a", "b"));
  expect(await refusal(world, applying(needing("b", "a")))).toBe("DependencyCycle");
  expect(await refusal(world, applying(needing("b", "a", { where: "site == north" })))).toBeUndefined();
  expect(await refusal(world, { type: "set", device: "gw-1", properties: { site: "north" } })).toBe("DependencyCycle");
  expect(await refusal(world, applying(deviceDocument("gw-1", { properties: { site: "north" } })))).toBe(
    "DependencyCycle",
  );
});

test("the server refuses to delete a secret that is in use by name, through a template or by a device", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  for (const name of ["named", "of-gw-1", "own", "unused"]) await world.setSecret(name, "v");
  await world.apply(deployment("a", { a: { image, env: { A: { secret: "named" } } } }));
  await world.apply(
    deviceDocument("gw-1", { env: { a: { B: { secret: "own" }, C: { secret: "of-${{ device.name }}" } } } }),
  );
  for (const name of ["named", "of-gw-1", "own"])
    expect(await refusal(world, { type: "delete-secret", name }), name).toBe("SecretInUse");
  expect(await refusal(world, { type: "delete-secret", name: "unused" })).toBeUndefined();
});

test("the guards on restarts and on an empty match are enforced only if the request asks for them", async () => {
  const world = await makeWorld();
  await world.online("gw-1", "gw-2");
  await world.apply(deployment("a", { a: { image } }));
  await world.drain();
  for (const name of ["gw-1", "gw-2"]) await world.acknowledge(name);
  const update = applying(deployment("a", { a: { image: "r.test/app:2" } }));
  expect(await refusal(world, update, { maxRestarts: 1 })).toBe("TooManyRestarts");
  expect(await refusal(world, update, { maxRestarts: 2, refuseEmptyMatch: true })).toBeUndefined();
  const typo = applying(deployment("a", { a: { image } }, { where: "stie == north" }));
  expect(await refusal(world, typo, { refuseEmptyMatch: true })).toBe("EmptyMatch");
  expect(await refusal(world, typo)).toBeUndefined();
});

test("committing a new image reads no device", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  const release = (tag) =>
    deployment("d", { db: { image }, app: { image: `r.test/app:${tag}`, dependsOn: { db: "running" } } });
  await world.apply(release(1));
  await world.drain();
  const pages = vi.spyOn(world.services.store.table, "rawPage");
  await world.call("changes", {
    proposal: applying(release(2)),
    guards: { refuseEmptyMatch: true },
    id: randomUUID(),
    after: 0,
  });
  expect(pages.mock.calls.filter(([{ pk }]) => pk.startsWith("shard"))).toEqual([]);
});

test("a device's properties are limited in size, also when they are set a few at a time", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  const set = (key) => refusal(world, { type: "set", device: "gw-1", properties: { [key]: "x".repeat(40_000) } });
  expect([await set("a"), await set("b")]).toEqual([undefined, "InvalidRequest"]);
  await expect(world.token({ properties: { a: "x".repeat(100_000) } })).rejects.toThrow("limit of 64 KiB");
});

test("a variable that a template makes too long for podman blocks its workload", async () => {
  const world = await makeWorld();
  await world.online("gw-1");
  await world.change({ type: "set", device: "gw-1", properties: { p: "x".repeat(100) } });
  await world.apply(deployment("a", { a: { image, env: { A: `${"x".repeat(131_071 - 102)}\${{ properties.p }}` } } }));
  expect(await world.all("query/workloads")).toMatchObject([{ reason: expect.stringContaining("128 KiB") }]);
});
