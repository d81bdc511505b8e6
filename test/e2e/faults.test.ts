import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { deployment, deviceDocument } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { script, service, startFleet } from "./support/fleet.ts";
import { startTcpProxy } from "./support/tcp-proxy.ts";

const app = (tag, fields) => service({ image: `docker.io/test/app:${tag}`, ...fields });
const isRoot = process.getuid() === 0;

slowTest("the late end of a dead connection does not unseat the new one", async () => {
  const fleet = await startFleet([]);
  await fleet.enroll("gw-1");
  const { port } = JSON.parse(readFileSync(join(fleet.stateOf("gw-1"), "identity.json"))).body.broker;
  const proxy = await startTcpProxy(port);
  fleet.editIdentity("gw-1", (identity) => ({ ...identity, broker: { ...identity.broker, port: proxy.port } }));
  await fleet.startAgent("gw-1");
  const expire = proxy.cutOneEnd();
  await expect.poll(() => fleet.logged().match(/connected to/g)).toHaveLength(2);
  expire();
  await fleet.apply(deployment("d", { a: service() }));
  expect(await fleet.device("gw-1")).toMatchObject({ online: true, inSync: true });
});

test("a device that was away follows all that changed meanwhile, and keeps no trace of what was deleted mid-create", async () => {
  const fleet = await startFleet();
  const placed = (name, tag, site) => deployment(name, { [name]: app(tag) }, { where: `site == ${site}` });
  await fleet.apply(
    deviceDocument("gw-1", { properties: { site: "a" } }),
    deployment("v", { v: app(1) }),
    placed("here", 1, "a"),
    placed("there", 1, "b"),
  );
  fleet.registry.hold(/app:3/);
  await fleet.applyNoWait(deployment("ghost", { ghost: app(3) }));
  await expect.poll(fleet.states).toMatchObject({ "gw-1/ghost": "pulling" });
  await fleet.kill("gw-1");
  await fleet.ok("delete", "deployment", "ghost", "--no-wait");
  await fleet.applyNoWait(deployment("v", { v: app(2) }));
  await fleet.ok("set", "gw-1", "site=b", "--no-wait");
  // No broker holds anything for it any more.
  await fleet.kill("local");
  await fleet.startControlPlane();

  await fleet.startAgent("gw-1");
  await expect.poll(fleet.states).toEqual({ "gw-1/there": "running", "gw-1/v": "running" });
  expect((await fleet.containers())["gw-1/v"].inspection.ImageName).toBe("docker.io/test/app:2");
});

slowTest(
  "once a broken dependency is repaired, it and its dependent start, and the device can be deleted",
  async () => {
    const fleet = await startFleet();
    const release = (db) => deployment("d", { db, top: service({ dependsOn: { db: "running" } }) });
    expect((await fleet.drover("apply", "-f", fleet.file(release(app("none"))))).exitCode).toBe(1);
    expect(await fleet.apply(release(app(1)))).toMatchObject({ counts: { done: 2 } });
    await fleet.ok("delete", "device", "gw-1");
    expect(await fleet.runs()).toEqual({});
  },
);

slowTest(
  "slow pulls are capped, hold up neither a crashed workload nor reports, and what is done is kept",
  async () => {
    const fleet = await startFleet();
    await fleet.apply(deployment("b", { b: { image: "docker.io/nginx" } }));
    fleet.registry.hold(/app:[3-8]/);
    const release = deployment("d", Object.fromEntries([1, 2, 3, 4, 5, 6, 7, 8].map((tag) => [`w${tag}`, app(tag)])));
    await fleet.applyNoWait(deployment("d", { w1: app(1), w2: app(2) }));
    await expect.poll(fleet.states).toMatchObject({ "gw-1/w1": "running", "gw-1/w2": "running" });
    await fleet.applyNoWait(release);
    await expect.poll(fleet.registry.held).toBe(3);

    process.kill((await fleet.containers())["gw-1/b"].inspection.State.Pid, "SIGKILL");
    await expect
      .poll(fleet.workloads)
      .toMatchObject({ "gw-1/b": { state: "running", reason: expect.stringContaining("restarted") } });
    expect(fleet.registry.held()).toBe(3);

    await fleet.kill("gw-1", "SIGTERM");
    await expect.poll(fleet.registry.held).toBe(0);
    fleet.registry.release();
    await fleet.startAgent("gw-1");
    expect(await fleet.apply(release)).toMatchObject({ counts: { done: 8 } });
    expect(fleet.registry.pulls.filter((image) => /app:[12]/.test(image))).toHaveLength(2);
  },
);

slowTest("with its clock in 1970 and no link, the agent runs its last target, and says what is wrong", async () => {
  const fleet = await startFleet();
  await fleet.apply(deployment("d", { a: service() }));
  await Promise.all([fleet.kill("gw-1"), fleet.kill("local")]);
  await fleet.podman("rm", "--all", "--force");
  const wrongClock = "data:text/javascript,const real=Date.now,start=real();Date.now=()=>real()-start+60000";
  await fleet.startAgent("gw-1", { until: "no connection", nodeFlags: ["--import", wrongClock] });
  const status = async () => (await fleet.agent("status", "--state", fleet.stateOf("gw-1"), "-o", "json")).json;
  await expect.poll(status, { interval: 500 }).toMatchObject({
    link: expect.stringContaining("ECONNREFUSED"),
    problems: ["the clock is wrong: it says 1970"],
    workloads: [{ workload: "a", state: "running", container: "running" }],
  });
  await fleet.startControlPlane();
  await expect.poll(() => fleet.device("gw-1")).toMatchObject({ problems: ["the clock is wrong: it says 1970"] });
});

slowTest("an agent whose state directory is deleted under it says so, and writes it again", async () => {
  const fleet = await startFleet();
  await fleet.apply(deployment("d", { a: service() }));
  await fleet.ok("stop", "gw-1", "a");
  rmSync(fleet.stateOf("gw-1"), { recursive: true, maxRetries: 3 });
  await fleet.apply(deployment("e", { b: service() }));
  expect((await fleet.drover("get", "devices")).stdout).toContain("gw-1: its state directory was deleted");
  const runs = await fleet.runs();
  await fleet.kill("gw-1");
  await fleet.startAgent("gw-1");
  expect(await fleet.settled()).toEqual({ "gw-1/a": "stopped", "gw-1/b": "running" });
  await fleet.ok("start", "gw-1", "a");
  expect(await fleet.runs()).toMatchObject({ "gw-1/b": runs["gw-1/b"] });
});

slowTest(
  "after a restore of the control plane, a current device turns online as it is, and one that is ahead follows",
  async () => {
    const fleet = await startFleet(["gw-1", "gw-2"], { fresh: true });
    await fleet.apply(deployment("d", { a: service() }));
    const [runs, { revision }] = [await fleet.runs(), await fleet.device("gw-1")];
    const [data, backup] = [fleet.data, join(fleet.folder, "backup")];
    await fleet.kill("local");
    cpSync(data, backup, { recursive: true });
    await fleet.startControlPlane();
    await fleet.apply(deployment("lost", { b: service() }, { devices: ["gw-2"] }));
    await fleet.kill("local");
    rmSync(data, { recursive: true });
    cpSync(backup, data, { recursive: true });

    await fleet.startControlPlane();
    await expect.poll(fleet.runs).toEqual(runs);
    await fleet.inSync();
    expect(await fleet.device("gw-1")).toMatchObject({ revision });
  },
);

test("a listing that fails is not taken for no containers, and a stop that hangs holds up nothing else", async () => {
  const fleet = await startFleet();
  await fleet.apply(deployment("d", { a: service() }), deployment("slow", { slow: service() }));
  const { "gw-1/a": a } = await fleet.runs();
  const [broken, hung] = ["broken", "hung"].map((name) => join(fleet.folder, name));
  for (const flag of [broken, hung]) writeFileSync(flag, "");
  fleet.shim(
    "podman",
    `case $1 in
      ps|container) [ -e '${broken}' ] && { echo "Error: database is locked" >&2; exit 125; };;
      rm) while [ -e '${hung}' ]; do sleep 0.2; done;;
    esac; exec podman "$@"`,
  );
  await fleet.kill("gw-1");
  await fleet.startAgent("gw-1");
  await expect.poll(fleet.workloads).toMatchObject({ "gw-1/a": { state: "retrying", reason: "database is locked" } });
  rmSync(broken);
  await fleet.ok("delete", "deployment", "slow", "--no-wait");
  await expect.poll(fleet.states).toEqual({ "gw-1/a": "running", "gw-1/slow": "stopping" });
  await fleet.apply(deployment("e", { b: service() }));
  rmSync(hung);
  await expect.poll(fleet.states).toEqual({ "gw-1/a": "running", "gw-1/b": "running" });
  expect((await fleet.runs())["gw-1/a"]).toEqual(a);
});

slowTest("a device that has lost its journal and cannot list is not forgotten while its containers run", async () => {
  const fleet = await startFleet();
  await fleet.apply(deployment("d", { a: service() }));
  await fleet.kill("gw-1");
  for (const file of ["workloads.json", "target.json"]) rmSync(join(fleet.stateOf("gw-1"), file));
  const broken = join(fleet.folder, "broken");
  writeFileSync(broken, "");
  fleet.shim("podman", `[ $1 = ps -a -e '${broken}' ] && { echo "Error: locked" >&2; exit 125; }; exec podman "$@"`);
  await fleet.ok("delete", "device", "gw-1", "--no-wait");
  await fleet.startAgent("gw-1");
  await fleet.inSync();
  expect((await fleet.drover("delete", "device", "gw-1", "--timeout", "1s")).exitCode).toBe(4);
  expect(await fleet.runs()).toMatchObject({ "gw-1/a": { state: "running" } });
  rmSync(broken);
  await expect.poll(() => fleet.device("gw-1")).toBeUndefined();
  expect(await fleet.runs()).toEqual({});
});

test.skipIf(!isRoot)("a name that only podman's storage knows is freed", async () => {
  const fleet = await startFleet([]);
  await fleet.podman("create", "--name=drover.gw-1.a", "docker.io/test/app:1");
  // What a power cut between podman's two writes leaves.
  for (const database of ["libpod/bolt_state.db", "db.sql"])
    rmSync(join(fleet.folder, "root", database), { force: true });
  await fleet.enroll("gw-1");
  await fleet.startAgent("gw-1");
  await fleet.apply(deployment("d", { a: service() }));
  expect(fleet.logged().match(/already in use/g).length).toBeLessThan(3);
});

test("state that is cloned onto another machine is reported, and the first machine keeps the link", async () => {
  const fleet = await startFleet();
  await fleet.inSync();
  // The running agent's temporary files may be gone by the time that they would be copied.
  const filter = (path) => path === fleet.stateOf("gw-1") || path.endsWith(".json");
  cpSync(fleet.stateOf("gw-1"), fleet.stateOf("clone"), { recursive: true, filter });
  await fleet.startAgent("clone", { until: "another machine has this identity" });
  await expect
    .poll(() => fleet.device("gw-1"))
    .toMatchObject({ online: true, problems: [expect.stringContaining("1 other machine")] });
  await fleet.apply(deployment("d", { a: script("true", { restart: "no" }) }));
  expect(fleet.logged()).not.toMatch(/clone: .*a: run/);
});

slowTest(
  "of many starts that wait for their turn, a deletion lets only those go ahead that are under way",
  async () => {
    const fleet = await startFleet();
    const [held, begun] = ["held", "begun"].map((name) => join(fleet.folder, name));
    for (const file of [held, begun]) writeFileSync(file, "");
    fleet.shim(
      "podman",
      `[ $1 = run ] && { printf x >>'${begun}'; while [ -e '${held}' ]; do sleep 0.2; done; }; exec podman "$@"`,
    );
    const starts = () => readFileSync(begun).length;
    const workloads = Object.fromEntries(Array.from({ length: 12 }, (_, i) => [`w${i}`, service()]));
    await fleet.applyNoWait(deployment("d", workloads));
    await expect.poll(async () => new Set(Object.values(await fleet.states()))).toEqual(new Set(["starting"]));
    await expect.poll(starts).toBeGreaterThan(1);

    await fleet.ok("delete", "deployment", "d", "--no-wait");
    await expect.poll(async () => Object.keys(await fleet.states()).length).toBeLessThan(12);
    await fleet.inSync();
    const underWay = starts();
    rmSync(held);
    await expect.poll(fleet.states).toEqual({});
    expect([starts(), await fleet.runs()]).toEqual([underWay, {}]);
    expect(underWay).toBeLessThan(12);
  },
);
