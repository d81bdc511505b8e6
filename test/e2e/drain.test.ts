import { expect, test } from "vitest";
import { deployment } from "../support/documents.ts";
import { reportedManifest, shared } from "../support/shared.ts";
import { slowTest } from "../support/tiers.ts";
import { probe, service, startFleet, untilEnd } from "./support/fleet.ts";

const jobOf = (fleet, name, drain, fields) => probe(fleet, name, untilEnd, { restart: "no", drain, ...fields });
const drainOf = async (fleet) => {
  const { drain, drainWaitsFor } = await fleet.device("gw-1");
  return [drain, ...drainWaitsFor].join(" ");
};

test.skipIf(!shared)("the reported pod lets the drain finish as soon as it has completed", async () => {
  const fleet = await startFleet(["gw-1"], { bridge: true });
  const report = reportedManifest("004", "apiVersion: v1", "2. Check");
  await fleet.ok("apply", "-f", fleet.file(report.replace('"300"', '"8"')), "--device", "gw-1", "--settle", "0s");
  const draining = fleet.ok("drain", "gw-1");
  await expect.poll(() => drainOf(fleet)).toBe("draining test-wait-completed");
  expect(await draining).toMatchObject({ outcome: "done" });
  expect([await drainOf(fleet), await fleet.states()]).toEqual([
    "drained",
    { "gw-1/test-wait-completed": "succeeded" },
  ]);
});

test("a drain stops services in order, waits for jobs, takes nothing new, and is undone by undrain", async () => {
  const fleet = await startFleet();
  const job = jobOf(fleet, "job", "wait-exit", { dependsOn: { db: "running" } });
  const workloads = {
    early: service({ stopOrder: -1 }),
    api: service({ dependsOn: { db: "running" } }),
    db: service({ stopOrder: -5 }),
    late: service({ stopOrder: 1 }),
    kept: service({ drain: "keep" }),
    off: service(),
    job: job.workload,
  };
  await fleet.apply(deployment("d", workloads));
  await fleet.podman("stop", "drover.gw-1.off");
  await expect.poll(fleet.states).toMatchObject({ "gw-1/off": "stopped" });
  const before = await fleet.runs();

  await fleet.ok("drain", "gw-1", "--no-wait");
  await expect.poll(() => drainOf(fleet)).toBe("draining db job late");
  const timedOut = await fleet.drover("drain", "gw-1", "--timeout", "2s");
  expect([timedOut.exitCode, timedOut.stderr]).toEqual([4, expect.stringMatching(/job: running: the drain waits/)]);
  const update = deployment("d", { ...workloads, kept: service({ drain: "keep", user: "1" }), added: service() });
  expect(await fleet.apply(update)).toMatchObject({ outcome: "done", counts: { draining: 8 } });

  // It goes on with neither the agent that began it nor a link.
  await Promise.all([fleet.kill("gw-1"), fleet.kill("local")]);
  await fleet.startAgent("gw-1", { until: "no connection" });
  job.put("end", "3");
  await expect.poll(() => fleet.order("died")).toEqual(["off", "early", "api", "job", "db", "late"]);
  await fleet.startControlPlane();
  await expect.poll(() => drainOf(fleet)).toBe("drained");
  expect(await fleet.ok("drain", "gw-1")).toMatchObject({ outcome: "done", stored: false });
  expect((await fleet.runs())["gw-1/kept"]).toEqual(before["gw-1/kept"]);

  const { actions } = await fleet.ok("undrain", "gw-1", "--dry-run");
  expect(actions.map(({ action, workload }) => `${action} ${workload}`)).toEqual([
    "create added",
    "replace kept",
    ...["api", "db", "early", "late", "off"].map((name) => `start ${name}`),
  ]);
  await fleet.ok("undrain", "gw-1");
  const notRunning = Object.entries(await fleet.states()).filter(([, state]) => state !== "running");
  expect([notRunning.flat(), job.starts()]).toEqual([["gw-1/job", "failed", "gw-1/off", "stopped"], 1]);
});

slowTest(
  "a device that hears of an update only with a drain keeps the old container, which is not taken for the new",
  async () => {
    const fleet = await startFleet();
    const withUser = (user) => deployment("d", { kept: service({ drain: "keep", user }) });
    await fleet.apply(withUser("1"));
    const before = await fleet.runs();
    await fleet.kill("gw-1");
    await fleet.applyNoWait(withUser("2"));
    await fleet.ok("drain", "gw-1", "--no-wait");
    await fleet.startAgent("gw-1");
    await expect.poll(() => drainOf(fleet)).toBe("drained");
    expect(await fleet.runs()).toEqual(before);
    expect((await fleet.ok("describe", "device", "gw-1")).workloads).toMatchObject([
      { state: "running", reason: expect.stringContaining("old inputs"), reported: { current: false } },
    ]);
    await fleet.ok("undrain", "gw-1", "--settle", "0s");
    expect((await fleet.containers())["gw-1/kept"].inspection.Config.User).toBe("2");
  },
);

slowTest("a job that is removed, by hand or with its deployment, counts as finished and is not run again", async () => {
  const fleet = await startFleet();
  const [byHand, deleted] = ["a", "b"].map((name) => jobOf(fleet, name, "wait-success"));
  await fleet.apply(deployment("a", { a: byHand.workload }), deployment("b", { b: deleted.workload }));
  expect((await fleet.ok("delete", "deployment", "b", "--dry-run")).warnings).toEqual([
    expect.stringContaining("job b is running"),
  ]);
  const draining = fleet.ok("drain", "gw-1");
  await expect.poll(() => drainOf(fleet)).toBe("draining a b");
  await fleet.podman("rm", "--force", "drover.gw-1.a");
  await fleet.ok("delete", "deployment", "b");
  expect(await draining).toMatchObject({ outcome: "done" });
  await fleet.ok("undrain", "gw-1");
  expect([await fleet.runs(), byHand.starts()]).toEqual([{}, 1]);
});

slowTest("a failed wait-success job holds the drain with its logs intact, until --force-after ends that", async () => {
  const fleet = await startFleet();
  const failing = probe(fleet, "failing", `echo evidence; ${untilEnd}`, { restart: "no", drain: "wait-success" });
  const endless = jobOf(fleet, "endless", "wait-exit");
  await fleet.apply(deployment("d", { failing: failing.workload }));
  const draining = fleet.drover("drain", "gw-1");
  await expect.poll(() => drainOf(fleet)).toBe("draining failing");
  failing.put("end", "9");
  expect(await draining).toMatchObject({ exitCode: 1, stderr: expect.stringMatching(/gw-1\/failing: failed.*code 9/) });
  expect((await fleet.drover("logs", "gw-1", "failing")).stdout).toBe("evidence");

  await fleet.ok("undrain", "gw-1");
  await fleet.apply(deployment("e", { endless: endless.workload }));
  expect(await fleet.ok("drain", "gw-1", "--force-after", "2s")).toMatchObject({ outcome: "done" });
  expect((await fleet.workloads())["gw-1/endless"]).toMatchObject({
    state: "failed",
    reason: "interrupted by a forced drain",
  });
  expect(await fleet.runs()).toMatchObject({
    "gw-1/failing": { state: "exited" },
    "gw-1/endless": { state: "exited" },
  });
});

test("deleting a device drains it first, and then leaves nothing but the volumes", async () => {
  const fleet = await startFleet();
  const job = jobOf(fleet, "job", "wait-success");
  const kept = service({ drain: "keep", volumes: ["data:/data"], networks: ["app"] });
  await fleet.apply(deployment("d", { job: job.workload, web: service(), kept }));
  const deleting = fleet.ok("delete", "device", "gw-1");
  await expect.poll(fleet.states).toEqual({ "gw-1/job": "running", "gw-1/kept": "waiting" });
  job.put("end", "0");
  expect(await deleting).toMatchObject({ outcome: "done" });
  expect([await fleet.runs(), await fleet.podman("volume", "ls", "--quiet")]).toEqual([{}, "data"]);
  await expect.poll(() => fleet.podman("images", "--quiet")).toBe("");
  await expect.poll(() => fleet.podman("network", "ls", "--quiet")).not.toContain("app");
});
