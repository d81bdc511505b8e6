import { expect, test } from "vitest";
import { deployment } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { idle, probe, script, service, startFleet } from "./support/fleet.ts";

const app = (tag, fields) => service({ image: `docker.io/test/app:${tag}`, ...fields });
const tagsOf = async (fleet) => (await fleet.podman("images", "--format={{.Tag}}")).split("\n").sort().join(" ");
const check = { command: "test -e /n/well", interval: "1s", retries: 2 };

test("none of a deployment's pull-first workloads stops before all have their images; the others go at once", async () => {
  const fleet = await startFleet();
  const release = ([a, b, c, d]) =>
    deployment("d", {
      a: app(a),
      b: app(b),
      stopFirst: app(c, { update: "stop-first" }),
      deleteFirst: app(d, { update: "delete-first" }),
    });
  await fleet.apply(release([1, 1, 2, 3]));
  const { "gw-1/a": a, "gw-1/b": b } = await fleet.runs();
  fleet.registry.hold(/app:5/);
  await fleet.applyNoWait(release([4, 5, 5, 5]));
  await expect.poll(fleet.workloads).toMatchObject({
    "gw-1/a": { state: "waiting", reason: "waiting for the image of b" },
    "gw-1/stopFirst": { state: "pulling" },
    "gw-1/deleteFirst": { state: "pulling" },
  });
  expect(await fleet.runs()).toEqual({ "gw-1/a": a, "gw-1/b": b });
  await expect.poll(() => tagsOf(fleet)).toBe("1 2 4");
  fleet.registry.release();
  expect(await fleet.apply(release([4, 5, 5, 5]))).toMatchObject({ counts: { done: 4 } });
});

test("workloads that are replaced or removed together stop dependents first, and start them last", async () => {
  const fleet = await startFleet();
  const release = (tag) =>
    deployment("d", {
      a: app(tag),
      b: app(tag, { dependsOn: { a: "running" } }),
      c: app(tag, { dependsOn: { b: "running" } }),
    });
  await fleet.apply(release(1));
  await fleet.apply(release(2));
  await fleet.ok("delete", "deployment", "d");
  expect([(await fleet.order("start")).join(""), (await fleet.order("died")).join("")]).toEqual(["abcabc", "cbacba"]);
});

slowTest("in a hand-over both run until the new one is healthy, or the timeout has passed", async () => {
  const fleet = await startFleet();
  const names = async () => (await fleet.podman("ps", "--format={{.Names}}")).split("\n").sort();
  const versions = [1, 2, 3].map((n) =>
    probe(fleet, `v${n}`, idle, { update: "hand-over", healthcheck: { ...check, startPeriod: "1h" } }),
  );
  const release = (n, fields) => deployment("d", { a: { ...versions[n - 1].workload, ...fields } });
  versions[0].put("well");
  await fleet.apply(release(1));

  await fleet.applyNoWait(release(2));
  await expect.poll(names).toEqual(["drover.gw-1.a", "drover.gw-1.a.outgoing"]);
  await fleet.kill("gw-1");
  await fleet.startAgent("gw-1");
  await expect.poll(fleet.workloads).toMatchObject({ "gw-1/a": { reason: "the old container is handing over" } });
  versions[1].put("well");
  await fleet.apply(release(2));
  expect(await names()).toEqual(["drover.gw-1.a"]);

  // Called off: the old one was never stopped.
  await fleet.applyNoWait(release(3));
  await expect.poll(names).toHaveLength(2);
  await fleet.apply(release(2));
  expect([await names(), versions[1].starts()]).toEqual([["drover.gw-1.a"], 1]);

  await fleet.apply(deployment("d", { a: service({ update: "hand-over", handOverTimeout: "2s" }) }));
  expect([await names(), (await fleet.containers())["gw-1/a"].inspection.Config.Cmd.join()]).toEqual([
    ["drover.gw-1.a"],
    expect.stringContaining("9991"),
  ]);
});

slowTest("a lock file holds off a replacement, until it is gone or --force overrides it", async () => {
  const fleet = await startFleet();
  const release = (V) =>
    deployment("d", { a: script(`touch /tmp/balena/updates.lock; ${idle}`, { env: { V }, user: "1000" }) });
  const versionOf = async () =>
    (await fleet.containers())["gw-1/a"]?.inspection.Config.Env.find((pair) => pair.startsWith("V="));
  await fleet.ok("apply", "-f", fleet.file(release("1")));
  const held = await fleet.drover("apply", "-f", fleet.file(release("2")), "--timeout", "3s");
  expect([held.exitCode, held.stderr, await versionOf()]).toEqual([4, expect.stringContaining("lock file"), "V=1"]);
  await fleet.ok("apply", "-f", fleet.file(release("2")), "--force");
  expect(await versionOf()).toBe("V=2");

  await fleet.applyNoWait(release("3"));
  await expect.poll(fleet.states).toEqual({ "gw-1/a": "waiting" });
  await fleet.podman("exec", "drover.gw-1.a", "rm", "/tmp/drover/updates.lock");
  await expect.poll(versionOf).toBe("V=3");
});

test("health gates dependents and the wait, and an unhealthy container is restarted under its policy", async () => {
  const fleet = await startFleet();
  const db = probe(fleet, "db", idle, { healthcheck: { ...check, startPeriod: "1h" } });
  const once = probe(fleet, "once", idle, { healthcheck: check, restart: "no" });
  const main = deployment("d", { db: db.workload, api: service({ dependsOn: { db: "healthy" } }) });
  await fleet.applyNoWait(main);
  await expect
    .poll(fleet.workloads)
    .toMatchObject({ "gw-1/db": { health: "starting" }, "gw-1/api": { state: "waiting" } });
  db.put("well");
  await fleet.apply(main);
  const { "gw-1/api": api } = await fleet.runs();

  db.drop("well");
  await expect.poll(db.starts).toBe(2);
  db.put("well");
  await expect.poll(fleet.workloads).toMatchObject({ "gw-1/db": { state: "running", health: "healthy" } });
  expect((await fleet.runs())["gw-1/api"]).toEqual(api);

  const never = probe(fleet, "never", idle, { healthcheck: check });
  const failed = await fleet.drover(
    "apply",
    "-f",
    fleet.file(deployment("e", { once: once.workload, never: never.workload })),
  );
  expect(failed.exitCode).toBe(1);
  expect(failed.stderr).toMatch(/once: failed.*check exited with code 1/);
  expect(failed.stderr).toMatch(/never: failed.*failed its health check/);
  expect([once.starts(), never.starts() >= 3]).toEqual([1, true]);
});

slowTest(
  "images that the agent pulled are collected, but for the one in use, the one before, and those of others",
  async () => {
    const fleet = await startFleet();
    await fleet.podman("pull", "docker.io/test/app:1");
    for (const tag of [1, 2, 3, 4, 5]) await fleet.apply(deployment("d", { a: app(tag) }));
    await expect.poll(() => tagsOf(fleet)).toBe("1 4 5");
    fleet.registry.hold(/./);
    await fleet.apply(deployment("d", { a: app(4) }));
  },
);
