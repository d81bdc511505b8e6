import { expect, test } from "vitest";
import { processEvents } from "../../functions/events/events.ts";
import { deployment } from "../support/documents.ts";
import { makeWorld } from "./world.ts";

const job = (image, fields) => deployment("d", { a: { image, schedule: "*/10 * * * * *" } }, { all: true, ...fields });

async function worldWithJob() {
  const world = await makeWorld();
  await world.online("gw-1");
  const { watch } = await world.apply(job("v1"));
  await world.drain();
  const runs = [];
  /** Reports one more run, as an agent does between two runs. */
  async function reportRun(exitCode, delayMs = 0) {
    world.clock += 10_000;
    const failure = exitCode === 0 ? undefined : `exited with code ${exitCode}`;
    runs.push({ started: world.clock - 1000, ended: world.clock, exitCode, failure });
    world.clock += delayMs;
    const { revision, digest, workloads } = world.targetOf("gw-1");
    const row = { name: "a", hash: workloads[0].hash, state: "waiting", reasonCode: "Scheduled", readyMs: 10_000 };
    await world.report("gw-1", {
      revision,
      digest,
      specMs: 10_000,
      workloads: [{ ...row, job: { runs, isFailing: exitCode !== 0 } }],
    });
  }
  return Object.assign(world, { watch, reportRun });
}

test("a schedule is a setting that an older agent must refuse, and makes the workload a job", async () => {
  const world = await worldWithJob();
  const [before] = world.targetOf("gw-1").workloads;
  expect(before).toMatchObject({
    needs: expect.arrayContaining(["schedule"]),
    inputs: { restart: "no" },
    settings: { drain: "wait-exit", schedule: { timezone: "UTC" } },
  });
  const edited = deployment("d", { a: { image: "v1", schedule: { cron: "@daily", timezone: "Asia/Tokyo" } } });
  const plan = await world.all("query/plan", { proposal: { type: "apply", documents: [edited] } });
  expect(plan).toMatchObject([{ moves: [{ action: "update" }] }]);
});

test("a failed run is an event that a later success resolves, and fails no wait", async () => {
  const world = await worldWithJob();
  const events = async () => {
    world.clock += 180_000;
    await processEvents(world.services);
    return (await world.all("query/events", { sinceMs: 3_600_000 })).filter(({ type }) => type === "workload.failing");
  };
  await world.reportRun(0);
  expect(await events()).toEqual([]);
  await world.reportRun(3);
  expect(await events()).toMatchObject([
    { workload: "a", resolved: false, message: expect.stringContaining("code 3") },
  ]);
  const progress = await world.all("query/progress", { watch: world.watch, settleMs: 1000 });
  expect(progress).toMatchObject([{ workloads: [{ verdict: "done" }] }]);
  await world.reportRun(0);
  expect((await events()).map(({ resolved }) => resolved).sort()).toEqual([false, true]);
});

test("a failed run of a new revision stops its rollout at the canary", async () => {
  const world = await worldWithJob();
  await world.apply(job("v2", { rollout: { waves: [1], soak: "1m" } }));
  await world.drain();
  await world.reportRun(3);
  expect((await world.call("query/rollouts")).items).toMatchObject([{ devices: { failed: 1 } }]);
});

test("listing runs asks a device for a report only if its schedule has come round since the last", async () => {
  const world = await worldWithJob();
  await world.reportRun(0);
  expect(await world.call("query/runs")).toMatchObject({ items: [{ workload: "a", exitCode: 0 }], behind: [] });
  world.clock += 15_000;
  const { at, behind } = await world.call("query/runs");
  await world.call("query/runs", { devices: behind, upTo: at });
  expect(world.sent.at(-1)).toMatchObject({ device: "gw-1", type: "probe" });
});

test("listing runs asks a device whose last report was stored after a scheduled time, but lacks that run", async () => {
  const world = await worldWithJob();
  await world.reportRun(0, 10_100);
  world.clock += 5000;
  expect(await world.call("query/runs")).toMatchObject({ behind: ["gw-1"] });
});

test("why gives the time at which a run failed, and not that of a report that came late", async () => {
  const world = await worldWithJob();
  const at = world.clock;
  world.clock += 3_600_000;
  const { revision, digest, workloads } = world.targetOf("gw-1");
  const { hash } = workloads[0];
  const row = { name: "a", hash, state: "waiting", job: { runs: [] }, lastFailure: { at, hash, exitCode: 3 } };
  await world.report("gw-1", { revision, digest, workloads: [row] });
  const { lastFailure } = await world.call("query/why", { device: "gw-1", workload: "a" });
  expect(lastFailure.at).toBe(new Date(at).toISOString());
});

test.each([
  [0, "done"],
  [7, "failed"],
])("the wait of a start lasts until its run ends, and exit code %i makes it %s", async (exitCode, verdict) => {
  const yearly = deployment("d", { a: { image: "v1", schedule: "0 0 1 7 *" } }, { all: true });
  const world = await makeWorld();
  await world.simulate(["gw-1"], { "drover.timezone": "UTC" }, { now: () => world.clock });
  await world.apply(yearly);
  const row = () => world.drain().then(async () => (await world.all("query/workloads"))[0]);
  await expect.poll(row).toMatchObject({ reasonCode: "Scheduled" });
  const { watch } = await world.change({ type: "command", command: "start", device: "gw-1", workload: "a" });
  const result = async () => (await world.all("query/progress", { watch, settleMs: 0 }))[0].workloads[0].verdict;
  await expect.poll(row).toMatchObject({ state: "running" });
  expect(await result()).toBe("pending");
  const { podman } = world.simulated.get("gw-1");
  podman.exit(podman.of("a")[0].id, exitCode);
  await expect.poll(result).toBe(verdict);
});

test("a plan names a schedule's timeout as the document does", async () => {
  const world = await worldWithJob();
  const edited = deployment("d", { a: { image: "v1", schedule: { cron: "*/10 * * * * *", timeout: "90s" } } });
  expect(await world.all("query/plan", { proposal: { type: "apply", documents: [edited] } })).toMatchObject([
    { moves: [{ fields: ["schedule.timeout"], changes: ["schedule.timeout (none) → 1m30s"] }] },
  ]);
});
