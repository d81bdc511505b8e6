import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { runProgram } from "../support/cli.ts";
import { deployment, deviceDocument } from "../support/documents.ts";
import { corpus, shared } from "../support/shared.ts";
import { slowTest } from "../support/tiers.ts";
import { startFakeFleet } from "./support/fake-fleet.ts";
import { script, service, startFleet } from "./support/fleet.ts";

const plain = { networks: ["none"] };

slowTest(
  "a release that crashes stays in its first wave and is rolled back; a good one and a secret go through",
  async () => {
    const fleet = await startFleet(["gw-1", "gw-2", "gw-3"], { fresh: true });
    const rollout = { waves: [1, "100%"], soak: "2s", onFailure: "rollback" };
    const setSecret = (input) => runProgram("drover", ["secret", "set", "s", "-o", "json"], { env: fleet.env, input });
    const release = (a) =>
      deployment("d", { a: { ...a, ...plain, env: { S: { secret: "s" } } } }, { all: true, rollout });
    const picky = script(`[ $S = bad ] && exit 1; trap exit TERM; sleep 999 & wait`);
    await setSecret("good");
    expect(await fleet.apply(release(picky))).toMatchObject({
      outcome: "done",
      rollout: { state: "completed" },
      counts: { done: 3 },
    });
    const { "gw-1/a": _, ...others } = await fleet.runs();

    const { change } = await fleet.applyNoWait(release(script("exit 1")));
    await expect
      .poll(async () => (await fleet.ok("rollout", "status", "d")).state, { interval: 1000 })
      .toBe("rolled-back");
    const waited = await fleet.drover("wait", `${change}`, "-o", "json");
    expect([waited.exitCode, waited.json.rollout.state, waited.stderr]).toEqual([
      1,
      "rolled-back",
      expect.stringContaining("gw-1/a: exited"),
    ]);
    expect(await fleet.drover("apply", "-f", fleet.file(release(script("exit 1"))))).toMatchObject({ exitCode: 2 });
    await fleet.apply(release(picky));

    const rotated = await setSecret("bad");
    expect([rotated.exitCode, rotated.json.rollout.state]).toEqual([1, "rolled-back"]);
    await fleet.apply(release(picky));
    expect(await fleet.podman("exec", "drover.gw-1.a", "sh", "-c", "echo $S")).toBe("good");
    expect(await fleet.runs()).toMatchObject(others);
  },
);

test("why, history, --max-restarts, replaces and rollback tell and do the truth", async () => {
  const fleet = await startFleet(["gw-1"], { fresh: true });
  const stable = (LEVEL) =>
    deployment(
      "stable",
      { api: service({ ...plain, env: { LEVEL } }), old: service(plain) },
      { where: "site == berlin && drover.cpus > 0" },
    );
  await fleet.apply(deviceDocument("gw-1", { properties: { site: "berlin" } }), stable("info"));
  const refused = await fleet.drover("set", "gw-1", "site=lisbon", "--max-restarts", "1");
  expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringContaining("2 running containers")]);
  expect((await fleet.drover("plan", "-f", fleet.file(stable("debug")))).stdout).toContain(
    "gw-1: replace api (env.LEVEL info → debug)",
  );
  const { change } = await fleet.ok(
    "apply",
    "-f",
    fleet.file(stable("debug")),
    "--max-restarts",
    "1",
    "--settle",
    "0s",
  );

  expect(await fleet.ok("why", "gw-1", "api")).toMatchObject({
    candidates: [
      {
        outcome: "wins",
        where: { terms: [{ term: "site == berlin", value: "berlin", result: true }, { result: true }] },
      },
    ],
    lastRestart: { cause: "change", fields: ["env.LEVEL"], change, by: expect.stringMatching(/^local:/) },
  });
  expect((await fleet.ok("history", "stable"))[0]).toMatchObject({
    change,
    acts: [{ action: "edit", diff: ["workloads.api.env.LEVEL info → debug"] }],
  });
  expect(await fleet.asPlanned("rollback", "stable")).toEqual(["replace gw-1/api env.LEVEL"]);
  expect((await fleet.drover("rollback", "stable")).exitCode).toBe(2);

  process.kill((await fleet.containers())["gw-1/api"].inspection.State.Pid, "SIGKILL");
  await fleet.podman("stop", "drover.gw-1.old");
  await expect
    .poll(fleet.workloads)
    .toMatchObject({ "gw-1/api": { reason: expect.stringContaining("137") }, "gw-1/old": { state: "stopped" } });
  expect((await fleet.ok("why", "gw-1", "api")).lastRestart).toMatchObject({
    cause: "exit",
    reason: "exited with code 137",
  });
  expect((await fleet.ok("why", "gw-1", "old")).lastRestart).toMatchObject({ cause: "stop" });

  const beta = deployment("beta", { api: stable("info").workloads.api }, { all: true, replaces: "stable" });
  expect(await fleet.asPlanned("apply", "-f", fleet.file(beta))).toEqual(["remove gw-1/old"]);
  await fleet.kill("gw-1");
  expect((await fleet.drover("why", "gw-1", "old")).stdout).toMatch(
    /old on gw-1 is absent.*stable \(priority 0\): replaced by beta/s,
  );
});

slowTest("--prune removes only what its folder once applied, from any clone of it", async () => {
  const fleet = await startFleet([]);
  const [repository, clone] = ["repository", "clone"].map((name) => join(fleet.folder, name));
  for (const [folder, name] of [
    ["a", "one"],
    ["a", "two"],
    ["b", "three"],
  ]) {
    mkdirSync(join(repository, folder), { recursive: true });
    writeFileSync(join(repository, folder, `${name}.json`), JSON.stringify(deployment(name, {})));
  }
  const git = (...args) =>
    execa("git", ["-c", "user.name=test", "-c", "user.email=test@example.invalid", ...args], { cwd: repository });
  for (const args of [["init"], ["add", "."], ["commit", "-m", "fleet"], ["clone", repository, clone]])
    await git(...args);
  for (const folder of ["a", "b"]) await fleet.ok("apply", "-f", join(repository, folder), "--no-wait");
  await fleet.applyNoWait(deployment("by-hand", {}));

  rmSync(join(clone, "a/two.json"));
  await fleet.ok("apply", "-f", join(clone, "a"), "--prune", "--no-wait");
  expect((await fleet.ok("get", "deployments")).map(({ name }) => name)).toEqual(["by-hand", "one", "three"]);
});

test("a dependency on another device gates a start by its current inputs, and restarts nothing", async () => {
  const fleet = await startFakeFleet(["gw-1", "gw-2"]);
  const db = (tag) =>
    deployment("db", { db: service({ ...plain, image: `docker.io/test/app:${tag}` }) }, { devices: ["gw-2"] });
  const api = (V) =>
    deployment(
      "api",
      { api: service({ ...plain, env: { V }, dependsOn: { "gw-2/db": "running" } }) },
      { devices: ["gw-1"] },
    );
  await fleet.apply(db(1), api("1"));
  const { "gw-1/api": first } = await fleet.runs();
  await fleet.apply(db(2));
  fleet.registry.hold(/app:3/);
  await fleet.applyNoWait(db(3), api("2"));
  await expect
    .poll(fleet.workloads)
    .toMatchObject({ "gw-1/api": { reason: "waiting for gw-2/db to run" }, "gw-2/db": { state: "pulling" } });
  expect((await fleet.runs())["gw-1/api"]).toEqual(first);
  fleet.registry.release();
  await fleet.apply(db(3), api("2"));
  expect((await fleet.order("start")).join(" ")).toBe("db api db db api");
});

test.skipIf(!shared)(
  "Ankaios's manifest with dependencies runs unchanged across two agents, in its order",
  async () => {
    const fleet = await startFleet(["agent_A", "agent_B"]);
    const file = corpus("ankaios", "v1-main-create-workloads-with-dependencies-config.yaml");
    await fleet.ok("apply", "-f", file, "--no-wait");
    await expect.poll(async () => (await fleet.order("start")).length).toBe(4);
    const events = (await fleet.events("type=container")).map(
      ({ Status, Attributes }) => `${Status} ${Attributes["io.drover.workload"]}`,
    );
    const before = (a, b) => events.includes(a) && events.indexOf(a) < events.indexOf(b);
    expect([
      before("died filesystem_init", "start storage_provider"),
      before("start storage_provider", "start logger"),
      before("died storage_provider", "start error_notifier"),
    ]).toEqual([true, true, true]);
  },
);
