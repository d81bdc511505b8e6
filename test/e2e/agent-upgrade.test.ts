import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { version } from "../../core/util/version.ts";
import { deployment } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { dyingBeforeWrite, nextRelease } from "./support/agent-releases.ts";
import { service, startFleet } from "./support/fleet.ts";

async function startRunningFleet(devices) {
  const fleet = await startFleet(devices);
  await fleet.inSync();
  await fleet.apply(deployment("d", { a: service() }, { all: true }));
  return Object.assign(fleet, {
    upgrade: (file, ...flags) =>
      fleet.drover("agent", "upgrade", "--all", "--soak", "0s", "-o", "json", "--file", file, ...flags),
    versions: () => Promise.all(devices.map(async (name) => (await fleet.device(name)).properties["drover.agent"])),
    slots: (device) => readdirSync(join(fleet.stateOf(device), "releases")).filter((name) => name.includes(".cjs")),
  });
}

test("a release that crashes stops at the canary, a good one reaches every device, and no container restarts", async () => {
  const fleet = await startRunningFleet(["gw-1", "gw-2"]);
  const runs = await fleet.runs();
  const tries = join(fleet.folder, "tries");
  const identity = JSON.stringify(join(fleet.stateOf("gw-1"), "identity.json"));
  const fault = `const fs0 = require("fs"); fs0.appendFileSync(${JSON.stringify(tries)}, "x"); fs0.writeFileSync(${identity}, '{"format":2}'); throw new Error("bad build");`;
  const bad = await fleet.upgrade(nextRelease(fleet.folder, "0.8.0", fault));
  expect([bad.exitCode, bad.json]).toMatchObject([1, { state: "failed", admitted: 1, failed: [{ device: "gw-1" }] }]);
  expect(bad.stderr).toContain("went back to its previous agent, because it crashed: bad build");

  await fleet.kill("gw-1");
  await fleet.startAgent("gw-1");
  await fleet.inSync();
  expect([readFileSync(tries, "utf8"), fleet.slots("gw-1")]).toEqual(["x", []]);
  expect((await fleet.device("gw-1")).conditions).toMatchObject([{ reason: "AgentRolledBack" }]);

  const good = nextRelease(fleet.folder, "0.9.0");
  expect((await fleet.upgrade(good)).json).toMatchObject({ outcome: "done", done: 2 });
  await expect.poll(fleet.versions).toEqual(["0.9.0", "0.9.0"]);
  expect((await fleet.upgrade(good)).json).toMatchObject({ outcome: "done", change: 0 });
  expect((await fleet.device("gw-1")).problems).toEqual([]);

  // The slot outlasts a restart, and a damaged one is given up.
  await Promise.all(["gw-1", "gw-2"].map((device) => fleet.kill(device)));
  writeFileSync(join(fleet.stateOf("gw-2"), "releases", fleet.slots("gw-2")[0]), "damaged");
  await Promise.all(["gw-1", "gw-2"].map((device) => fleet.startAgent(device)));
  await expect.poll(fleet.versions).toEqual(["0.9.0", version]);

  expect(await fleet.ok("agent", "upgrade", "--all", "--soak", "0s")).toMatchObject({ done: 1 });
  await expect.poll(fleet.versions).toEqual([version, version]);
  expect(await fleet.runs()).toEqual(runs);
});

slowTest.for([
  ["hangs", "for (;;);", "it hung for 30 s"],
  ["exits soon after it has connected", "setTimeout(() => process.exit(3), 3000);", "it exited with code 3"],
  ["cannot connect", 'require("tls").connect = () => require("net").connect(1, "127.0.0.1");', "it could not connect"],
])("a release that %s is rolled back", async ([, fault, reason]) => {
  const fleet = await startRunningFleet(["gw-1"]);
  const runs = await fleet.runs();
  const { exitCode, stderr } = await fleet.upgrade(nextRelease(fleet.folder, "0.8.0", fault));
  expect([exitCode, stderr]).toEqual([1, expect.stringContaining(reason)]);
  await expect.poll(fleet.versions).toEqual([version]);
  expect(await fleet.runs()).toEqual(runs);
});

slowTest("a committed release whose process keeps dying is given up", async () => {
  const fleet = await startRunningFleet(["gw-1"]);
  const trigger = join(fleet.folder, "trigger");
  const fault = `setInterval(() => require("fs").existsSync(${JSON.stringify(trigger)}) && process.exit(1), 50).unref();`;
  expect((await fleet.upgrade(nextRelease(fleet.folder, "0.8.0", fault))).exitCode).toBe(0);
  writeFileSync(trigger, "");
  await expect.poll(() => fleet.isRunning("gw-1")).toBe(false);
  await expect.poll(() => fleet.startAgent("gw-1", { until: "is rolled back" }).then(() => true)).toBe(true);
  await expect.poll(fleet.versions).toEqual([version]);
});

slowTest(
  "an upgrade that is killed at any step comes back on one of the two releases",
  { timeout: 600_000 },
  async () => {
    const fleet = await startRunningFleet(["gw-1"]);
    const runs = await fleet.runs();
    // Each step ends with a write in this folder. The last round counts past them all.
    const writes = /releases\/(\w+\.cjs|slots\.json|state-before\/identity\.json)$/;
    for (let step = 1, wasKilled = true; wasKilled; step++) {
      await fleet.kill("gw-1", "SIGTERM");
      // From the second round on, the start of the current slot is itself a write.
      await fleet.startAgent("gw-1", { nodeFlags: dyingBeforeWrite(fleet.folder, writes, step + Number(step > 1)) });
      await fleet.inSync();
      const upgrading = fleet.upgrade(nextRelease(fleet.folder, `1.${step}.0`));
      const died = expect
        .poll(() => fleet.isRunning("gw-1"), { interval: 50 })
        .toBe(false)
        .then(
          () => true,
          () => false,
        );
      wasKilled = await Promise.race([died, upgrading.then(() => false)]);
      if (wasKilled) await fleet.startAgent("gw-1");
      else expect(step).toBeGreaterThan(6);
      expect((await upgrading).exitCode).toBe(0);
      await expect.poll(fleet.versions).toEqual([`1.${step}.0`]);
      expect(fleet.slots("gw-1").length).toBeLessThanOrEqual(2);
    }

    // The agent of the last round would die at its next write.
    await fleet.kill("gw-1", "SIGTERM");
    await fleet.startAgent("gw-1");
    const upgrading = fleet.upgrade(nextRelease(fleet.folder, "2.0.0"));
    await fleet.nextLog(/trying release/).then(() => fleet.nextLog(/connected to/));
    await fleet.kill("gw-1");
    await fleet.startAgent("gw-1");
    expect((await upgrading).exitCode).toBe(0);
    expect(await fleet.runs()).toEqual(runs);
  },
);
