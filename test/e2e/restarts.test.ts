import { expect, test } from "vitest";
import { deployment, deviceDocument } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { startFakeFleet } from "./support/fake-fleet.ts";
import { service, startFleet } from "./support/fleet.ts";

const main = (fields, level = "info") =>
  deployment("main", { a: service({ env: { LEVEL: level } }), b: service() }, { where: "propertyX < 5", ...fields });

test("a container moves only when something that reaches it changes, and as the plan said", async () => {
  const fleet = await startFleet();
  const apply = (...documents) => fleet.asPlanned("apply", "-f", fleet.file(...documents));
  expect(await apply(deviceDocument("gw-1", { properties: { propertyX: 4 } }), main())).toEqual([
    "create gw-1/a",
    "create gw-1/b",
  ]);
  const first = await fleet.runs();

  expect(await fleet.asPlanned("set", "gw-1", "unreferenced=1")).toEqual([]);
  expect(await fleet.asPlanned("set", "gw-1", "propertyX=3")).toEqual([]);
  expect(await apply(deployment("extra", { c: service() }, { where: "camera == true" }))).toEqual([]);
  expect(await fleet.asPlanned("set", "gw-1", "camera=true")).toEqual(["create gw-1/c"]);
  expect(await fleet.asPlanned("unset", "gw-1", "camera")).toEqual(["remove gw-1/c"]);
  expect(await apply(deployment("other", { d: service() }))).toEqual(["create gw-1/d"]);
  expect(await apply(main({ where: "propertyX < 9 && drover.os == linux" }))).toEqual([]);
  expect(await fleet.runs()).toMatchObject(first);

  expect(await apply(main({}, "debug"))).toEqual(["replace gw-1/a env.LEVEL"]);
  const inPlace = { ...main({}, "debug").workloads, b: service({ labels: { team: "iot" }, stopTimeout: "3s" }) };
  expect(await apply({ ...main(), workloads: inPlace })).toEqual(["update gw-1/b labels.team stopTimeout"]);

  const beta = { ...inPlace, a: service({ image: "docker.io/test/app:2", env: { LEVEL: "debug" } }) };
  expect(await apply(deployment("beta", beta, { all: true, priority: 1 }))).toEqual(["replace gw-1/a image"]);
  expect(await fleet.asPlanned("delete", "deployment", "beta")).toEqual(["replace gw-1/a image"]);
  expect((await fleet.runs())["gw-1/b"]).toEqual(first["gw-1/b"]);
});

slowTest("killing the agent or the control plane restarts nothing, and the device stays acknowledged", async () => {
  const fleet = await startFleet();
  await fleet.apply(deviceDocument("gw-1", { properties: { propertyX: 4 } }), main());
  const first = await fleet.runs();

  const restarts = {
    agent: () => fleet.kill("gw-1").then(() => fleet.startAgent("gw-1")),
    async orderly() {
      expect(await fleet.kill("gw-1", "SIGTERM")).toMatchObject({ exitCode: 0 });
      await fleet.startAgent("gw-1");
    },
    local: () => fleet.kill("local").then(() => fleet.startControlPlane()),
  };
  for (const [name, restart] of Object.entries(restarts)) {
    await restart();
    // Once this runs, the agent has been through a whole new target.
    await fleet.apply(deployment(name, { [name]: service() }));
    const { revision, acknowledgedRevision } = await fleet.ok("describe", "device", "gw-1");
    expect(acknowledgedRevision).toBe(revision);
    expect(await fleet.runs()).toMatchObject(first);
  }
});

test("the old container runs on while the new image is pulled, and if the pull fails", async () => {
  const fleet = await startFleet();
  const withImage = (tag) => deployment("d", { a: service({ image: `docker.io/test/app:${tag}` }) });
  await fleet.apply(withImage(1));
  const [first, { "gw-1/a": old }] = [await fleet.runs(), await fleet.workloads()];
  expect(old.digest).toMatch(/^sha256:/);

  expect((await fleet.drover("apply", "-f", fleet.file(withImage("none")))).exitCode).toBe(1);
  fleet.registry.hold(/app:2/);
  await fleet.applyNoWait(withImage(2));
  await expect.poll(fleet.workloads).toMatchObject({ "gw-1/a": { state: "pulling", digest: old.digest } });
  await fleet.apply(deployment("other", { b: service() }));
  expect(await fleet.runs()).toMatchObject(first);

  fleet.registry.release();
  await fleet.apply(withImage(2));
  expect((await fleet.workloads())["gw-1/a"].digest).not.toBe(old.digest);
});

test("a conflict blocks the workload, and the device keeps what it runs", async () => {
  const fleet = await startFakeFleet();
  await fleet.apply(deployment("one", { a: service() }));
  const first = await fleet.runs();
  const result = await fleet.drover("apply", "-f", fleet.file(deployment("two", { a: service({ user: "1" }) })));
  expect(result.stderr).toContain("conflict: one, two");
  expect(result.exitCode).toBe(1);
  expect(await fleet.runs()).toEqual(first);
});
