import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { advanceRollouts } from "../../functions/rollouts/rollouts.ts";
import { folderWith } from "../cli/files.ts";
import { deployment } from "../support/documents.ts";
import { cliFor } from "./cli.ts";
import { makeWorld } from "./world.ts";

const capabilities = ["workloads", "agent"];

async function startUpgrade(names, policy) {
  const world = await makeWorld();
  await world.online(...names, "old");
  for (const name of names) {
    await world.connect(name, { capabilities, specMs: 0, will: true });
    await world.acknowledge(name);
  }
  const script = gzipSync("new").toString("base64");
  const { change } = await world.call("operations", { kind: "agent", id: "12345678", script, policy });
  await world.drain();
  return Object.assign(world, {
    change,
    admitted: () => names.filter((name) => world.targetOf(name).agent),
    /** Lets the time pass in the steps of the sweep. */
    async step(minutes = 1) {
      for (let minute = 0; minute < minutes; minute++) {
        world.clock += 60_000;
        await advanceRollouts(world.services);
        await world.drain();
      }
      return world.call("query/operation", { change });
    },
    upgraded(name, specMs) {
      const { revision, digest, agent } = world.targetOf(name);
      return world.report(name, { revision, digest, specMs, operations: [{ ...agent, kind: "agent", state: "done" }] });
    },
  });
}

test("only a report from after the soak time admits the next wave, and offline devices follow at the end", async () => {
  const world = await startUpgrade(["a", "b", "c"], { waves: [1], soak: "2m" });
  await world.publish("c", {
    type: "will",
    nonce: world.sent.findLast(({ device, nonce }) => device === "c" && nonce).nonce,
  });
  await world.upgraded("a", 1000);
  expect([await world.step(3), world.admitted()]).toMatchObject([{ devices: { soaking: 1 } }, ["a"]]);
  await world.upgraded("a", 120_000);
  await world.step();
  expect(world.admitted()).toEqual(["a", "b"]);
  await world.upgraded("b", 120_000);
  expect(await world.step()).toMatchObject({
    state: "completed",
    done: 2,
    offline: { names: ["c"] },
    tooOld: { names: ["old"] },
  });
  expect([world.admitted(), world.targetOf("old").agent]).toEqual([["a", "b", "c"], undefined]);
});

test("a canary that falls silent fails the upgrade, which reaches no other device", async () => {
  const world = await startUpgrade(["a", "b"]);
  await world.upgraded("a", 1000);
  expect(await world.step(10)).toMatchObject({ state: "failed", reason: expect.stringContaining("has not answered") });
  expect(world.admitted()).toEqual(["a"]);
});

test("canceling withdraws the upgrade from a device that has not finished it, and the history shows each step", async () => {
  const world = await startUpgrade(["a", "b"]);
  await world.call("operations/cancel", { change: world.change });
  expect([(await world.step()).state, world.admitted()]).toEqual(["canceled", []]);
  const history = await world.all("query/history", { kind: "Operation" });
  expect(history.map(({ acts }) => acts[0].action)).toEqual(["canceled", "admitted", "started"]);
});

test.for([
  [{ devices: ["nobody"] }, 'there is no device "nobody"'],
  [{ where: "site == nowhere" }, "no enrolled device matches"],
  [{ devices: ["old"] }, "too old"],
  [{ script: btoa("not gzip") }, "must be compressed"],
])("%j is refused", async ([fields, message]) => {
  const world = await startUpgrade(["a"]);
  const request = { kind: "agent", id: "87654321", script: gzipSync("x").toString("base64"), ...fields };
  await expect(world.call("operations", request)).rejects.toThrow(message);
});

test("while a device drains for a reboot, a second reboot and a start are refused, but not a repeat of the request", async () => {
  const world = await makeWorld();
  await world.online("gw");
  await world.apply(deployment("d", { a: { image: "app" } }, { all: true }));
  await world.drain();
  await world.connect("gw", { capabilities: ["workloads", "reboot"], specMs: 0, will: true });
  await world.acknowledge("gw");
  const request = { kind: "reboot", id: "12345678", devices: ["gw"], drain: true };
  const { change } = await world.call("operations", request);
  for (const dryRun of [true, false])
    await expect(world.call("operations", { ...request, id: "87654321", dryRun })).rejects.toThrow(
      `change ${change} is rebooting gw already`,
    );
  expect(await world.call("operations", request)).toMatchObject({ change });
  await advanceRollouts(world.services);
  await world.drain();
  await expect(cliFor(world)("start", "gw", "a", "--no-wait")).rejects.toThrow("gw is draining for a reboot");
  expect((await world.call("query/device", { name: "gw" })).reboot).toBe(change);
  await world.call("operations/cancel", { change });
  expect((await world.call("operations", { ...request, id: "87654321" })).change).toBeGreaterThan(change);
});

async function withRebootableDevices(...names) {
  const world = await makeWorld();
  await world.online(...names);
  for (const name of names) {
    await world.connect(name, { capabilities: ["workloads", "reboot"], specMs: 0, will: true });
    await world.acknowledge(name);
  }
  return world;
}

test("of two reboots of a device that are requested at the same moment, one is refused", async () => {
  const world = await withRebootableDevices("a", "b");
  const requests = ["a", "a", "b"].map((name, i) => ({ kind: "reboot", id: `1234567${i}`, devices: [name] }));
  const results = await Promise.allSettled(requests.map((request) => world.call("operations", request)));
  expect(results.flatMap(({ reason }) => reason?.message ?? [])).toEqual([
    expect.stringContaining("is rebooting a already"),
  ]);
});

test("an operation on named devices reaches no other, even one that changes while it runs", async () => {
  const world = await withRebootableDevices("named", "other");
  const { change } = await world.call("operations", { kind: "reboot", id: "12345678", devices: ["named"] });
  await world.change({ type: "set", device: "other", properties: { note: "edited" } });
  await world.drain();
  await advanceRollouts(world.services);
  expect((await world.call("query/operation", { change })).devices).toEqual({ updating: 1 });
});

test.for([
  [["a"], 1],
  [["a", "b"], 2],
])("an operation on %j counts only the waves that have a device", async ([names, waves]) => {
  const world = await startUpgrade(names, { soak: "0s" });
  expect(await world.step()).toMatchObject({ wave: 1, waves });
  for (const name of names) {
    await world.upgraded(name, 120_000);
    expect(await world.step()).toMatchObject({ wave: waves, waves });
  }
});

test("an upgrade refuses a file that is no agent, and warns of a script that does not look like one", async () => {
  const drover = cliFor(await startUpgrade(["a"]));
  const agent = '#!/usr/bin/env node\nnew Command("drover-agent");';
  const folder = folderWith({
    "device.yaml": "apiVersion: drover/v1\nkind: Device\nname: a\n",
    "cut.js": agent.slice(0, -2),
    "other.js": "process.exit(1);",
    download: agent,
  });
  const upgrade = (file) => drover("agent", "upgrade", "--device", "a", "--dry-run", "--file", join(folder, file));
  await expect(upgrade("device.yaml")).rejects.toThrow("is not an agent");
  await expect(upgrade("cut.js")).rejects.toThrow("is not an agent");
  expect((await upgrade("other.js")).stderr).toContain("does not look like an agent");
  expect(await upgrade("download")).toEqual({ stdout: expect.stringContaining("in up to 1 wave\n"), stderr: "" });
});
