import { expect, test } from "vitest";
import { deviceDocument } from "../support/documents.ts";
import { cliFor } from "./cli.ts";
import { fleetOf, namesOf, release } from "./rollout-fleet.ts";

const policy = { waves: [1, "100%"], soak: "1m" };
const usingSecret = (image, rollout) => release(image, rollout, {}, { env: { X: { secret: "key" } } });

/** The release has paused on gw-000. With `rotated`, a rotation is in its first wave as well. */
async function pausedFleet(rotated) {
  const world = await fleetOf(3, usingSecret("v1"), (empty) => empty.setSecret("key", "old"));
  await world.apply(usingSecret("crash", policy));
  await world.minutes(1);
  if (rotated) await world.setSecret("key", "new");
  await world.minutes(rotated ? 1 : 0);
  return { world, drover: cliFor(world) };
}

test("the plan of a resume names the containers that would be replaced, and the failures that it excuses", async () => {
  const { world, drover } = await pausedFleet();
  const { json } = await drover("rollout", "resume", "d", "--dry-run", "-o", "json");
  expect(json.actions.map(({ device, action }) => `${device} ${action}`)).toEqual(["gw-001 replace", "gw-002 replace"]);
  expect(json).toMatchObject({ restarts: 2, warnings: [expect.stringMatching(/excuses the failure .*gw-000/)] });
  await expect(drover("rollout", "resume", "d", "--max-restarts", "1")).rejects.toThrow(/2 running containers/);
  expect(await world.state()).toBe("paused");
});

test("rollout status and get deployments show every rollout that has not ended", async () => {
  const { drover } = await pausedFleet(true);
  const { stdout } = await drover("rollout", "status", "d");
  expect(stdout).toMatch(/^rollout of d: paused.*\n {2}failed: gw-000\n {2}waiting: gw-001, gw-002\n/);
  expect(stdout).toMatch(/exit code: 1[^$]*rollout of the secret key to d: running/);
  const { json } = await drover("rollout", "status", "d", "--secret", "key", "-o", "json");
  expect(json).toMatchObject({ kind: "rotation", others: [] });
  expect((await drover("get", "deployments")).stdout).toContain(
    "paused (wave 1 of 2); secret key: running (wave 1 of 2)",
  );
  expect((await drover("why", "gw-002", "a")).stdout).toMatch(/waiting for the rollout of d \(paused\)/);
});

test("rollback --secret restores the earlier value and says so", async () => {
  const { world, drover } = await pausedFleet(true);
  const { stderr } = await drover("rollback", "d", "--secret", "key", "--no-wait");
  expect(stderr).toContain("restores the earlier value of the secret key");
  await world.converge();
  expect([world.images(), world.values()]).toEqual(["crash v1 v1", "old old old"]);
  expect((await drover("history", "d")).stdout).toContain("the rollout of the secret key to d");
});

test("rollout status says what only the failed devices have in common", async () => {
  const tags = ["crash", "crash", "v2", "v2"];
  const devices = namesOf(4).map((name, i) => deviceDocument(name, { properties: { tag: tags[i] } }));
  const world = await fleetOf(4, release("v1"), (empty) => empty.apply(...devices));
  await world.apply(release("${{ properties.tag }}", { soak: "1m", maxFailed: 2 }));
  await world.minutes(2);
  const { stdout } = await cliFor(world)("rollout", "status", "d");
  expect(stdout).toMatch(/every failed device matches tag == "?crash"?; no healthy device does/);
});

test("a device that has reverted is not in sync, and its workload says why", async () => {
  const world = await fleetOf(2);
  await world.apply(release("crash", { ...policy, confirmWithin: "1s" }));
  await world.converge();
  const workload = async () => {
    await world.converge();
    return (await world.call("query/device", { name: "gw-000" })).workloads[0];
  };
  await expect.poll(workload, { timeout: 10_000 }).toMatchObject({
    state: "failed",
    reasonCode: "Reverted",
    reason: expect.stringContaining("reverted"),
    image: "crash",
    runningImage: "v1",
  });
  expect((await world.call("query/device", { name: "gw-000" })).inSync).toBe(false);
});
