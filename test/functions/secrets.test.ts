import { expect, test, vi } from "vitest";
import { ranges } from "../../functions/store/keys.ts";
import { deployment } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

const deletion = (id) => ({ proposal: { type: "delete-secret", name: "key" }, id, after: 0 });

async function sentValue(world) {
  await world.apply(deployment("d", { a: { image: "r.test/a", env: { K: { secret: "key" } } } }));
  await world.online("gw-1");
  return Object.values(world.targetOf("gw-1").secrets ?? {}).map(atob);
}

test("deleting a secret erases every version of it", async () => {
  const world = await makeWorld();
  for (const value of ["one", "two"]) await world.setSecret("key", value);
  await world.call("changes", deletion("12345678"));
  expect(await world.services.store.table.all(ranges.secret("key"))).toEqual([]);
});

test("a repeated request to delete a secret leaves a value that was set since", async () => {
  const world = await makeWorld();
  await world.setSecret("key", "old");
  await world.call("changes", deletion("12345678"));
  await world.setSecret("key", "new");
  await world.call("changes", deletion("12345678"));
  expect(await sentValue(world)).toEqual(["new"]);
});

test("a deletion that overtakes a value between its storing and its commit does not erase it", async () => {
  const world = await makeWorld();
  await world.setSecret("key", "old");
  const { table } = world.services.store;
  const put = table.put.bind(table);
  vi.spyOn(table, "put").mockImplementationOnce(async (key, body) => {
    expect(key.pk).toBe("secret#key");
    await put(key, body);
    await world.call("changes", deletion("12345678"));
  });
  await world.setSecret("key", "new");
  expect(await sentValue(world)).toEqual(["new"]);
});
