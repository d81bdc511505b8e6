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
