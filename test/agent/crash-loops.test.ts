import { expect, test } from "vitest";
import { classifyWorkload } from "../../core/protocol/condition.ts";
import { afterInspection, checkpoint, container, now } from "./builders.ts";
import { steppedAgent, workload } from "./stepped-agent.ts";

const failing = { state: "retrying", reasonCode: "CrashLoopBackOff" };

async function looping(runMs, exitCode, count) {
  const device = steppedAgent();
  await device.apply([workload("a")]);
  const loop = async (times) => {
    for (let i = 0; i < times; i++) await device.pass(runMs).then(() => device.exit(exitCode));
    await device.pass(1500);
  };
  await loop(count);
  return { ...device, loop };
}

test("a row names the image that runs and its start time, also during a failed update and after a restart", async () => {
  const device = steppedAgent();
  await device.apply([workload("a")]);
  const running = { runningImage: "r.test/service:1", startedAt: device.podman.of("a")[0].startedAt };
  expect(device.row()).toMatchObject({ state: "running", ...running });
  const missing = { hash: "h2", inputs: { image: "r.test/missing:2" } };
  await device.apply([workload("a", missing)]);
  await device.restart();
  expect(device.row()).toMatchObject({ state: "retrying", hash: "h2", ...running });
  await device.apply([workload("a", { ...missing, order: { stopped: true } })]);
  expect(device.row()).toMatchObject({ runningImage: null, startedAt: undefined });
});

test("a fast loop reports every restart in its count, and the time of its last exit, in few reports", async () => {
  const device = steppedAgent();
  await device.apply([workload("a", { inputs: { image: "r.test/crash:1" } })]);
  await device.pass(600_000);
  const [{ runs, finishedAt }] = device.podman.of("a");
  expect(runs).toBeGreaterThan(20);
  expect(device.row()).toMatchObject({ ...failing, restarts: runs - 1, exitedAt: finishedAt });
  expect(device.reports.length).toBeLessThan(25);
});

test("a slow loop stays failing, also through a restart of the agent, and its reports are throttled", async () => {
  const device = await looping(15_000, 1, 3);
  expect(device.row()).toMatchObject({ ...failing, failures: 3, restarts: 3 });
  device.reports.length = 0;
  await device.loop(20);
  expect(device.reports.length).toBeLessThanOrEqual(11);
  expect(device.reports.map(({ workloads }) => classifyWorkload(workloads[0]).type)).not.toContain("Ready");
  await device.restart();
  await device.pass(30_000);
  expect(device.row()).toMatchObject({ ...failing, failures: 23, restarts: 23, runningImage: "r.test/service:1" });
  await device.pass(15_000);
  expect(device.row()).toMatchObject({ state: "running", restarts: 23 });
});

test.each([
  [2000, 10_000],
  [60_000, 180_000],
  [300_000, 600_000],
])("after runs of %i ms, a workload has recovered once it has run for %i ms", async (runMs, recoveryMs) => {
  const device = await looping(runMs, 1, 3);
  await device.pass(recoveryMs - 3000);
  expect(device.row()).toMatchObject(failing);
  await device.pass(3000);
  expect(device.row().state).toBe("running");
});

test.each([
  ["exits 0", 15_000, 0],
  ["crashes once an hour", 3_600_000, 1],
])("a service that %s is not in a crash loop", async (_, runMs, exitCode) => {
  const device = await looping(runMs, exitCode, 4);
  expect(device.row()).toMatchObject({ state: "running", restarts: 4 });
});

test.each([
  ["drover start", { order: { action: { id: 1, kind: "start" } } }],
  ["drover restart", { order: { action: { id: 1, kind: "restart" } } }],
  ["new inputs", { hash: "h2" }],
])("%s ends a slow loop", async (_, fields) => {
  const device = await looping(15_000, 1, 3);
  await device.apply([workload("a", fields)]);
  expect(device.row().state).toBe("running");
});

test("a reboot is no crash, and ends a slow loop", () => {
  const before = checkpoint({ boot: "earlier", streak: { failures: 2, runMs: 15_000 } });
  const after = afterInspection(before, container({ state: "created" }));
  const started = afterInspection(after, container({ startedAt: now }));
  expect(started).toMatchObject({ phase: "running", streak: undefined, restarts: 0, backoffStarts: undefined });
});
