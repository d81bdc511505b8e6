import { expect, test, vi } from "vitest";
import { advanceRollouts } from "../../functions/rollouts/rollouts.ts";
import { keys, shardFor } from "../../functions/store/keys.ts";
import { sweep } from "../../functions/sweep/sweep.ts";
import { deployment } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

const app = (tag, fields) => deployment("d", { app: { image: `r.test/app:${tag}` } }, fields);
const hasImage = (tag) => ({ workloads: [{ inputs: { image: `r.test/app:${tag}` } }] });

/** Both are in one shard, so that one could hold up the other. */
const [bad, good] = Array.from({ length: 99 }, (_, i) => `gw-${i}`).filter(
  (name) => shardFor(name) === shardFor("gw-0"),
);

async function twoDevices() {
  const world = await makeWorld();
  await world.online(bad, good);
  await world.apply(app(1));
  await world.drain();
  for (const name of [bad, good]) await world.acknowledge(name);
  return world;
}

/** Rewrites an item's text in the table, and returns a function that restores it. */
async function tamper(world, { pk, sk }, edit) {
  const Keys = [{ pk: { S: pk }, sk: { S: sk } }];
  const [Item] = (await world.database("BatchGetItem", { RequestItems: { drover: { Keys, ConsistentRead: true } } }))
    .Responses.drover;
  const put = (item) => world.database("PutItem", { TableName: "drover", Item: item });
  await put({ ...Item, body: { S: edit(Item.body.S) } });
  return () => put(Item);
}

const truncate = (text) => text.slice(0, text.length / 2);
const device = (world, name) => world.call("query/device", { name });

async function applyAndFollow(world, document) {
  const { watch } = await world.apply(document);
  await world.drain();
  await world.acknowledge(good);
  const { items, reconciled } = await world.call("query/progress", { watch, settleMs: 0 });
  return { reconciled, ...Object.fromEntries(items.map(({ device, workloads }) => [device, workloads[0].verdict])) };
}

async function retryFailures(world) {
  world.clock += 3_600_000;
  await sweep(world.services);
  await world.drain();
}

const damages = [
  ["a truncated device", keys.device, truncate, "RecordDamaged"],
  ["a truncated target", keys.target, truncate, "RecordDamaged"],
  ["a target of the wrong shape", keys.target, () => '{"placements":7}', "RecordDamaged"],
  [
    "a target whose hash this release would not compute",
    keys.target,
    (text) => text.replace('"hash":"', '"hash":"0'),
    "HashMismatch",
  ],
];

test.each(damages)(
  "%s is shown, delays nobody, is sent nothing, and catches up once restored",
  async (_, key, edit, reason) => {
    const world = await twoDevices();
    const errors = vi.spyOn(world.services.log, "error");
    const restore = await tamper(world, key(bad), edit);
    expect(await world.all("query/devices")).toHaveLength(2);
    expect(await device(world, bad)).toMatchObject({ inSync: false, conditions: [{ type: "Blocked", reason }] });
    const { items } = await world.call("query/plan", { proposal: { type: "apply", documents: [app(2)] } });
    expect(items.find((item) => item.device === bad).warnings).toEqual([
      expect.stringContaining("will not get this change"),
    ]);

    await world.change({ type: "set", device: bad, properties: { site: "north" } });
    expect(await applyAndFollow(world, app(2))).toEqual({ reconciled: true, [good]: "done", [bad]: "blocked" });
    world.sent.length = 0;
    await world.report(bad, { sync: true });
    await world.call("resync");
    await retryFailures(world);
    expect(world.targetOf(bad)).toBeUndefined();
    expect(errors).toHaveBeenCalledWith(
      "could not reconcile a device",
      expect.objectContaining({ device: bad, reason }),
    );

    await restore();
    await retryFailures(world);
    expect(world.targetOf(bad)).toMatchObject(hasImage(2));
    expect(await device(world, bad)).toMatchObject({ conditions: [], properties: { site: "north" } });
  },
);

test.each(damages)(
  "%s can be deleted by force, which revokes its certificate and frees its name",
  async (_, key, edit) => {
    const world = await twoDevices();
    await tamper(world, key(bad), edit);
    const deletion = { type: "delete", deployments: [], devices: [bad] };
    await expect(world.change(deletion)).rejects.toMatchObject({ code: "DeviceDamaged" });
    await world.change({ ...deletion, force: true });
    expect(await world.all("query/devices")).toMatchObject([{ name: good }]);
    await world.drain();
    expect([await world.all("query/devices"), world.active.size]).toMatchObject([[{ name: good }], 1]);

    world.sent.length = 0;
    await world.online(bad);
    expect(world.targetOf(bad)).toMatchObject(hasImage(1));
    expect(await device(world, bad)).toMatchObject({ inSync: true, conditions: [] });
  },
);

test("a damaged status is shown, and the next report replaces it", async () => {
  const world = await twoDevices();
  await tamper(world, keys.status(bad), truncate);
  expect(await device(world, bad)).toMatchObject({ conditions: [{ reason: "StatusDamaged" }] });
  await world.connect(bad);
  await world.acknowledge(bad);
  expect(await device(world, bad)).toMatchObject({ inSync: true, conditions: [] });
});

test("a damaged cursor or pending delivery stalls nothing", async () => {
  const world = await twoDevices();
  await world.apply(app(2));
  await world.drain();
  for (const key of [keys.cursor(shardFor(bad)), keys.pendingDelivery(bad)]) await tamper(world, key, truncate);
  const { revision } = world.targetOf(bad);
  world.sent.length = 0;
  await retryFailures(world);
  expect(world.targetOf(bad)).toMatchObject({ revision });
  expect(await applyAndFollow(world, app(3))).toMatchObject({ reconciled: true, [good]: "done" });
});

test("a secret that cannot be decrypted blocks only its own device, until it is set again", async () => {
  const world = await twoDevices();
  await world.setSecret("key", "one");
  const unwrap = vi.spyOn(world.services.vault, "unwrap").mockRejectedValue(new Error("the key is disabled"));
  await world.apply(deployment("s", { db: { image: "r.test/db", env: { K: { secret: "key" } } } }, { devices: [bad] }));
  expect(await applyAndFollow(world, app(2))).toEqual({ reconciled: true, [good]: "done", [bad]: "blocked" });
  expect(await device(world, bad)).toMatchObject({ conditions: [{ reason: "SecretUnreadable" }] });

  await world.setSecret("key", "one");
  unwrap.mockRestore();
  await world.drain();
  expect(Object.values(world.targetOf(bad).secrets)).toEqual([btoa("one")]);
  expect(await device(world, bad)).toMatchObject({ conditions: [] });
});

test("a device whose target cannot be computed keeps its target and its stops, and a later change corrects it", async () => {
  const world = await twoDevices();
  const restore = await tamper(world, keys.device(bad), (text) =>
    text.replace("{", '{"declaration":{"keys":[],"accepts":"(("},'),
  );
  await world.change({ type: "command", device: bad, workload: "app", command: "stop" });
  expect(await applyAndFollow(world, app(2))).toMatchObject({ reconciled: true, [good]: "done" });
  expect(await device(world, bad)).toMatchObject({ conditions: [{ reason: "ComputeFailed" }] });
  expect(world.targetOf(bad)).toMatchObject(hasImage(1));

  await restore();
  await retryFailures(world);
  expect(world.targetOf(bad).workloads).toMatchObject([
    { inputs: { image: "r.test/app:2" }, order: { stopped: true } },
  ]);
});

test("a damaged device is no canary, and does not keep a rollout from completing", async () => {
  const world = await twoDevices();
  await tamper(world, keys.target(bad), truncate);
  await world.apply(app(2, { all: true, rollout: { waves: [1], soak: "0s" } }));
  await world.drain();
  await world.acknowledge(good);
  await advanceRollouts(world.services);
  expect(await world.all("query/rollouts")).toMatchObject([{ state: "completed", admitted: 1 }]);
});

test("an agent that lacks a section is shown as such, and is sent the spec again once it has it", async () => {
  const world = await twoDevices();
  const { watch } = await world.change({ type: "drain", device: bad });
  await world.drain();
  const { revision, digest, sections } = world.targetOf(bad);
  expect(sections).toEqual(["workloads", "drain"]);
  await world.report(bad, { revision, digest, capabilities: ["workloads"] });
  expect(await device(world, bad)).toMatchObject({ inSync: false, conditions: [{ reason: "UnsupportedSection" }] });
  const { items } = await world.call("query/progress", { watch, settleMs: 0 });
  expect(items).toMatchObject([{ workloads: [{ verdict: "blocked", reason: "its agent is too old for drain" }] }]);

  world.sent.length = 0;
  await world.report(bad, { revision, digest, capabilities: ["workloads", "drain"] });
  expect(world.targetOf(bad)).toMatchObject({ revision, drain: {} });
});
