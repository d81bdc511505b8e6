import { expect, test } from "vitest";
import { versionTable, workloadTable } from "../../cli/output/fleet-tables.ts";
import { whyLines } from "../../cli/output/why-output.ts";
import { countVersions } from "../../core/views/version-view.ts";
import { deployment } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

const release = (tag) => deployment("d", { a: { image: `r.test/a:${tag}` } });
const iso = (time) => new Date(time).toISOString();

/** The devices run version 1. `report` sends one row about the latest spec, with only the fields that it is given. */
async function runningWorld(...names) {
  const world = await makeWorld();
  await world.online("gw-1", ...names);
  const apply = (tag) => world.apply(release(tag)).then(() => world.drain());
  const report = (row, device = "gw-1") => {
    const { revision, digest, workloads } = world.targetOf(device);
    const rows = workloads.map(({ name, hash }) => ({ name, hash, digest: "sha256:1", ...row }));
    return world.report(device, { revision, digest, workloads: rows });
  };
  await apply(1);
  for (const name of ["gw-1", ...names]) await report({ state: "running" }, name);
  const view = async () => (await world.all("query/workloads", { devices: ["gw-1"] }))[0];
  const why = () => world.call("query/why", { device: "gw-1", workload: "a" });
  const stops = async () => {
    const proposal = { type: "apply", documents: [release(9)] };
    return (await world.all("query/plan", { proposal })).flatMap((plan) => plan.stops);
  };
  return { world, apply, report, view, why, stops };
}

test.each([
  ["this agent", { runningImage: "r.test/a:1" }],
  ["the released agent", {}],
])("while %s cannot pull a tag, the old image is shown and its container is counted", async (_, fields) => {
  const { apply, report, view, why, stops } = await runningWorld();
  for (const tag of [2, 3]) {
    await apply(tag);
    await report({ state: "pulling", ...fields });
    await report({ state: "retrying", reason: "manifest unknown", failures: 3, ...fields });
  }
  expect(await view()).toMatchObject({ image: "r.test/a:3", runningImage: "r.test/a:1", restarts: 0 });
  expect(workloadTable([await view()])[1]).toContain("r.test/a:1 (wanted: r.test/a:3)");
  expect(whyLines(await why())[1]).toMatch(/has run r.test\/a:1 since .*, but should run r.test\/a:3/);
  expect(await stops()).toEqual(["a"]);
});

test("a job that had ended is not taken for running while the released agent pulls its next image", async () => {
  const { apply, report, view, stops } = await runningWorld();
  await report({ state: "succeeded" });
  await apply(2);
  await report({ state: "pulling" });
  await report({ state: "retrying", failures: 1 });
  expect([(await view()).runningImage, await stops()]).toEqual([null, []]);
});

test("an offline device shows the image that it last ran, and since when it is offline", async () => {
  const { world, apply, report, view, why } = await runningWorld("gw-2", "gw-3");
  world.clock += 60_000;
  await world.announce("gw-1", "disconnected");
  const offlineSince = iso(world.clock);
  await apply(2);
  for (const name of ["gw-2", "gw-3"]) await report({ state: "running", digest: "sha256:2" }, name);
  expect(await view()).toMatchObject({ image: "r.test/a:2", runningImage: "r.test/a:1", offlineSince });
  const phrase = `offline since ${offlineSince.slice(0, 19)}Z`;
  expect(workloadTable([await view()])[1]).toContain(phrase);
  expect(whyLines(await why())[1]).toContain(phrase);

  const versions = countVersions(await world.all("query/workloads"));
  expect(versions).toEqual([
    { workload: "a", image: "r.test/a:2", digest: "sha256:2", devices: 2, offline: 0 },
    { workload: "a", image: "r.test/a:1", digest: "sha256:1", devices: 1, offline: 1 },
  ]);
  expect(versionTable(versions)[2]).toContain("1 (1 offline)");
});

test("since is podman's start time, unless the device's clock is evidently wrong", async () => {
  const { world, report, view } = await runningWorld();
  const sinceAfter = (row) => report({ state: "running", ...row }).then(async () => (await view()).since);
  const hourAgo = world.clock - 3_600_000;
  expect(await sinceAfter({ run: "1", startedAt: hourAgo })).toBe(iso(hourAgo));
  expect(await sinceAfter({ run: `abc@${hourAgo}` })).toBe(iso(hourAgo));
  expect(await sinceAfter({ run: "2", startedAt: 5000 })).toBe(iso(world.clock));

  const [received, ahead] = [world.clock, { run: "3", startedAt: world.clock + 60_000 }];
  expect(await sinceAfter(ahead)).toBe(iso(received));
  world.clock += 3_600_000;
  expect(await sinceAfter(ahead)).toBe(iso(received));
});

test("why gives a crash loop's count and latest exit", async () => {
  const { world, report, view, why } = await runningWorld();
  const crashing = { state: "retrying", exit: "exited with code 3" };
  await report({ ...crashing, failures: 3 });
  world.clock += 600_000;
  await report({ ...crashing, failures: 35 });
  expect((await why()).lastRestart).toMatchObject({ cause: "exit", restarts: 35, at: iso(world.clock) });

  const exitedAt = world.clock - 20_000;
  await report({ ...crashing, failures: 36, restarts: 40, exitedAt, runningImage: null });
  expect((await why()).lastRestart).toMatchObject({ restarts: 40, at: iso(exitedAt) });
  expect(await view()).toMatchObject({ restarts: 40, runningImage: null, since: iso(exitedAt) });
});

test("why shows the last failure, also once the workload is gone", async () => {
  const { world, report, why } = await runningWorld();
  expect((await why()).lastFailure).toBeNull();
  await report({ state: "failed", lastFailure: { at: 1, hash: "h", exitCode: 3, logs: "no\u001b[2J config\n" } });
  await world.change({ type: "delete", deployments: ["d"], devices: [] });
  await world.drain();
  await report({});
  expect(await why()).toMatchObject({ state: "absent", lastFailure: { exitCode: 3, checkOutput: null } });
  expect(whyLines(await why()).slice(-3)).toEqual(["  exit code: 3", "  last log lines:", "    no\\u001b[2J config"]);
});

test("a plan lists a container that has just exited, which podman is about to restart", async () => {
  const { world, report, stops } = await runningWorld();
  await report({ state: "stopping", runningImage: null });
  expect(await stops()).toEqual(["a"]);
  const drain = await world.all("query/plan", { proposal: { type: "drain", device: "gw-1" } });
  expect(drain).toMatchObject([{ drainEffects: [{ workload: "a", action: "stop" }], stops: ["a"] }]);
});
