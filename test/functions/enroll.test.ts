import { expect, test } from "vitest";
import { makeKey } from "../../device-agent/enrollment/key.ts";
import { deviceDocument } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

test("a token is stored hashed, expires, and is bound to its names", async () => {
  const world = await makeWorld();
  const secret = await world.token({ uses: 9, device: "gw-*" });
  expect(JSON.stringify(world.calls)).not.toContain(secret);
  await world.enroll("gw-1", { secret });
  await expect(world.enroll("hq-1", { secret })).rejects.toThrow("403: the token is for gw-*");
  await expect(world.enroll("gw-2", { secret: "guess" })).rejects.toThrow("403");
  world.clock += 60_000;
  await expect(world.enroll("gw-2", { secret })).rejects.toThrow("expired");
});

test("devices that race for a token's last uses get exactly as many as it has", async () => {
  const world = await makeWorld();
  const secret = await world.token({ uses: 2 });
  const results = await Promise.allSettled([1, 2, 3, 4, 5].map((i) => world.enroll(`gw-${i}`, { secret })));
  expect([results.filter(({ status }) => status === "fulfilled").length, world.active.size]).toEqual([2, 2]);
});

test("asking again with the same key gives the same certificate", async () => {
  const world = await makeWorld();
  const secret = await world.token();
  expect(await world.enroll("gw-1", { secret })).toEqual(await world.enroll("gw-1", { secret }));
  expect(world.active.size).toBe(1);
});

test("a declared name needs a token made for it, and an enrolled name one that replaces", async () => {
  const world = await makeWorld();
  await world.apply(deviceDocument("gw-1"));
  await expect(world.enroll("gw-1", { secret: await world.token() })).rejects.toThrow("needs a token of its own");
  await world.enroll("gw-1");

  const { csr } = await makeKey();
  await expect(world.enroll("gw-1", { csr })).rejects.toThrow("--replace");
  const { certificate } = await world.enroll("gw-1", {
    csr,
    secret: await world.token({ device: "gw-1", replace: true }),
  });
  await world.drain();
  expect([...world.active]).toEqual([certificate]);
});

test("a request that is no signed CSR is refused, and burns no use", async () => {
  const world = await makeWorld();
  const secret = await world.token();
  await expect(world.enroll("gw-1", { secret, csr: "nonsense" })).rejects.toThrow("400: csr");
  await expect(world.enroll("gw-1", { secret })).resolves.toMatchObject({ clientId: "test_gw-1" });
});

test("whichever step an enrollment dies at, no stray certificate is active, and the use is not lost", async () => {
  const world = await makeWorld();
  let deaths = 0;
  for (let step = 1, died = true; died; step++) {
    const secret = await world.token();
    const active = world.active.size;
    let effects = 0;
    world.beforeEffect = () => {
      if (++effects >= step) throw new Error("died");
    };
    died = await world.enroll(`gw-${step}`, { secret }).then(
      () => false,
      () => true,
    );
    deaths += Number(died);
    world.beforeEffect = () => {};
    if (died) expect(world.active.size).toBe(active);
    await world.enroll(`gw-${step}`, { secret });
    expect(world.active.size).toBe(active + 1);
    await expect(world.enroll("another", { secret })).rejects.toThrow("used up");
  }
  expect(deaths).toBeGreaterThan(4);
});

test("a use that a dead enrollment held comes back for another device", async () => {
  const world = await makeWorld();
  const secret = await world.token({ ttlMs: 3_600_000 });
  let effects = 0;
  world.beforeEffect = () => {
    if (++effects > 1) throw new Error("died");
  };
  await expect(world.enroll("gw-1", { secret })).rejects.toThrow("500");
  world.beforeEffect = () => {};
  world.clock += 61_000;
  await expect(world.enroll("gw-2", { secret })).resolves.toMatchObject({ clientId: "test_gw-2" });
});
