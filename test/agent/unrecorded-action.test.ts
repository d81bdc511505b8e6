import { expect, test } from "vitest";
import { steppedAgent, workload } from "./stepped-agent.ts";

test("a start that has nothing to do is not reported as done until it is recorded", async () => {
  const device = steppedAgent();
  await device.apply([workload("a")]);
  const { startedAt } = device.podman.of("a")[0];
  device.setJournalWritable(false);
  const reportsBefore = device.reports.length;
  await device.receive([workload("a", { order: { action: { id: 1, kind: "start" } } })]);
  await device.pass(60_000);
  expect(device.row()).toMatchObject({ state: "retrying", reasonCode: "DiskFull" });
  expect(device.reports.slice(reportsBefore).map(({ workloads }) => workloads[0].state)).not.toContain("running");

  device.setJournalWritable(true);
  await device.pass(60_000);
  expect(device.row().state).toBe("running");
  expect(device.podman.of("a")).toMatchObject([{ state: "running", startedAt }]);
});

/** Restarts workload `a`, and fills the disk once the agent has recorded that it is about to stop the container. */
async function restartWhileDiskFills(inputs) {
  const device = steppedAgent((engine) => ({
    perform(...args) {
      if (device.podman.of("a").length > 0) device.setJournalWritable(false);
      return engine.perform(...args);
    },
  }));
  await device.apply([workload("a", { inputs })]);
  await device.receive([workload("a", { inputs, order: { action: { id: 1, kind: "restart" } } })]);
  await device.pass(20_000);
  expect(device.podman.of("a")).toMatchObject([{ state: "running", runs: 2 }]);
  return device;
}

test("a user's stop outlasts the agent, although the end of the restart before it was never recorded", async () => {
  const device = await restartWhileDiskFills({});
  void device.podman.stop(device.podman.of("a")[0].id, 1000);
  await device.pass(5000);
  await device.restart();
  await device.pass(60_000);
  expect(device.podman.of("a")).toMatchObject([{ state: "exited", runs: 2 }]);
  expect(device.row().state).toBe("stopped");
});

test("a restarted job does not run again, although the end of its restart was never recorded", async () => {
  const device = await restartWhileDiskFills({ restart: "no" });
  device.exit(0);
  await device.pass(5000);
  await device.restart();
  await device.pass(60_000);
  expect(device.podman.of("a")).toMatchObject([{ state: "exited", runs: 2 }]);
  expect(device.row().state).toBe("succeeded");
});

test("a start that cannot be recorded does not hold up a drain", async () => {
  const device = steppedAgent();
  const kept = (fields) => [workload("a", { settings: { drain: "keep" }, ...fields })];
  const order = { action: { id: 1, kind: "start" } };
  await device.apply(kept());
  device.setJournalWritable(false);
  await device.receive(kept({ order }));
  await device.receive(kept({ order }), { drain: {} });
  await device.pass(60_000);
  expect(device.row()).toMatchObject({ state: "running" });
  expect(device.row().drain).not.toBe("waiting");
});
