import { expect, test, vi } from "vitest";
import { steppedAgent, workload } from "./stepped-agent.ts";

const [minute, hour] = [60_000, 3_600_000];
const scheduled = { state: "waiting", reasonCode: "Scheduled" };

/** Its container runs until the test ends it. */
const job = (schedule, fields) =>
  workload("a", {
    needs: ["schedule"],
    settings: { drain: "wait-exit", schedule: { cron: "0 * * * *", timezone: "UTC", ...schedule } },
    inputs: { restart: "no" },
    ...fields,
  });

async function device(first = job()) {
  const agent = steppedAgent();
  vi.setSystemTime("2027-01-10T00:30:00Z");
  let starts = 0;
  agent.podman.listeners.add((event) => (starts += Number(event === "start")));
  await agent.apply([first]);
  const finish = async (code) => {
    agent.exit(code);
    await agent.pass(1000);
  };
  return { ...agent, finish, starts: () => starts, runs: () => agent.row().job.runs };
}

test("a job is installed without running, runs on time, and keeps its results", async () => {
  const gw = await device();
  expect([gw.row(), gw.starts()]).toMatchObject([scheduled, 0]);
  await gw.pass(30 * minute);
  expect(gw.row().state).toBe("running");
  await gw.finish(0);
  await gw.pass(hour);
  await gw.finish(3);
  expect(gw.reports.at(-1).workloads[0]).toMatchObject({
    ...scheduled,
    lastFailure: { exitCode: 3 },
    job: { isFailing: true },
  });
  expect(gw.runs()).toMatchObject([{ exitCode: 0 }, { exitCode: 3, failure: "exited with code 3" }]);
  expect(gw.runs()[1].started - Date.parse("2027-01-10T02:00:00Z")).toBeLessThan(1000);
});

test("runs never overlap, and one that outlasts its timeout is stopped and has failed", async () => {
  const gw = await device(job({ timeoutMs: 150 * minute }));
  await gw.pass(170 * minute);
  await gw.restart();
  expect([gw.starts(), gw.row().state]).toEqual([1, "running"]);
  await gw.pass(20 * minute);
  expect([gw.starts(), gw.runs()]).toMatchObject([1, [{ failure: "timed out after 9000 s" }]]);
  await gw.pass(20 * minute);
  expect(gw.starts()).toBe(2);
});

test("a run that started late, while the agent was down, gets its whole timeout", async () => {
  let lateStart: () => Promise<unknown>;
  const gw = steppedAgent((engine) => ({
    async perform(name, operation) {
      if (operation.type !== "start") return engine.perform(name, operation);
      lateStart = () => engine.perform(name, operation);
      await new Promise((resolve) => setTimeout(resolve, 2000));
    },
  }));
  vi.setSystemTime("2027-01-10T00:59:00Z");
  await gw.apply([job({ timeoutMs: 30_000 })]);
  await gw.pass(minute);
  const restarted = gw.restart(async () => {
    await new Promise((resolve) => setTimeout(resolve, 25_000));
    await lateStart();
    await new Promise((resolve) => setTimeout(resolve, 10_000));
  });
  await gw.pass(45_000);
  await restarted;
  expect(gw.row().state).toBe("running");
});

test("a run that was recorded but not started before the agent went down gets its whole timeout", async () => {
  let isDown = true;
  const gw = steppedAgent((engine) => ({
    async perform(name, operation) {
      if (operation.type === "start") await new Promise((resolve) => setTimeout(resolve, 2000));
      return operation.type === "start" && isDown ? undefined : engine.perform(name, operation);
    },
  }));
  vi.setSystemTime("2027-01-10T00:59:00Z");
  await gw.apply([job({ timeoutMs: 30_000 })]);
  await gw.pass(minute);
  const restarted = gw.restart(async () => {
    await new Promise((resolve) => setTimeout(resolve, 35_000));
    isDown = false;
  });
  await gw.pass(50_000);
  await restarted;
  expect(gw.row().state).toBe("running");
});

test("after downtime one missed run is made up, and a reboot between runs starts none", async () => {
  const gw = await device();
  await gw.cutPower(minute);
  expect(gw.starts()).toBe(0);
  await gw.cutPower(5 * hour);
  await gw.finish(0);
  await gw.pass(10 * minute);
  expect([gw.starts(), gw.runs()]).toMatchObject([1, [{ exitCode: 0 }]]);
});

test("a run that a power cut ends has failed, and is not repeated", async () => {
  const gw = await device();
  await gw.pass(31 * minute);
  await gw.cutPower(minute);
  await gw.pass(minute);
  expect([gw.starts(), gw.runs()]).toEqual([
    1,
    [expect.objectContaining({ failure: "interrupted by a reboot", exitCode: undefined })],
  ]);
});

test("a drain waits for a run, and no other starts", async () => {
  const gw = await device();
  await gw.pass(31 * minute);
  await gw.apply([job()], { drain: {} });
  expect(gw.row()).toMatchObject({ state: "running", drain: "waiting" });
  await gw.finish(0);
  await gw.pass(3 * hour);
  expect([gw.starts(), gw.row().state, gw.row().drain]).toEqual([1, "stopped", undefined]);
});

test.each([
  ["an operator", (gw) => gw.apply([job({}, { order: { stopped: true } })])],
  ["a person at the device", (gw) => Promise.all([gw.podman.stop(gw.podman.of("a")[0].id, 2000), gw.pass(5000)])],
])("a job that %s has stopped stays stopped until a start, which runs it at once", async (_, stop) => {
  const gw = await device();
  await gw.pass(31 * minute);
  await stop(gw);
  await gw.cutPower(2 * hour);
  await gw.pass(hour);
  expect([gw.starts(), gw.row().state, gw.row().job.isFailing]).toEqual([1, "stopped", undefined]);
  await gw.apply([job({}, { order: { action: { id: 7, kind: "start" } } })]);
  await gw.finish(0);
  expect([gw.starts(), gw.runs().at(-1)]).toMatchObject([2, { action: 7, exitCode: 0 }]);
  await gw.pass(hour);
  expect(gw.starts()).toBe(3);
});

test.each([
  ["drover stop", (gw) => gw.apply([job({}, { order: { stopped: true } })])],
  ["drover restart", (gw) => gw.apply([job({}, { order: { action: { id: 7, kind: "restart" } } })])],
  ["podman stop", (gw) => void gw.podman.stop(gw.podman.of("a")[0].id, 2000)],
])("a run that %s cuts short has not succeeded, although its process exits 0", async (_, stop) => {
  const gw = await device();
  await gw.pass(31 * minute);
  await gw.finish(3);
  await gw.pass(hour);
  await stop(gw);
  await gw.pass(5000);
  expect(gw.runs()[1]).toMatchObject({ ended: expect.any(Number), exitCode: undefined, failure: undefined });
  expect(gw.row().job.isFailing).toBe(true);
});

test("an update ends the run, and does not start the new container", async () => {
  const gw = await device();
  await gw.pass(31 * minute);
  await gw.apply([job({}, { hash: "h2" })]);
  await gw.pass(minute);
  expect([gw.starts(), gw.podman.of("a")[0].hash, gw.row(), gw.runs()[0].failure]).toMatchObject([
    1,
    "h2",
    scheduled,
    undefined,
  ]);
});

test("a time that passes during a run is skipped even if an update ends that run", async () => {
  const gw = await device();
  await gw.pass(100 * minute);
  await gw.apply([job({}, { hash: "h2" })]);
  await gw.pass(minute);
  expect([gw.starts(), gw.row()]).toMatchObject([1, { ...scheduled, hash: "h2" }]);
});

test("a run that starts late, on a clock that is not trusted yet, makes up for the times before it", async () => {
  const gw = await device();
  await gw.restart(() => {
    const current = { hash: "h1", started: Date.now(), previousStart: 0, boot: "boot-0", uptimeMs: 0 };
    gw.timing.jobs.value.a = { ...gw.timing.jobs.value.a, current, action: { id: 1, kind: "start" } };
    gw.timing.clock.value = { at: Date.now(), boot: "boot-0", uptimeMs: 0, wasWrong: true };
    return gw.pass(2 * hour);
  });
  await gw.finish(0);
  gw.tellTime();
  await gw.pass(minute);
  expect([gw.starts(), gw.row()]).toMatchObject([1, scheduled]);
});

test("a frequent job that succeeds is not reported run by run, but its failure is at once", async () => {
  const gw = await device(job({ cron: "*/10 * * * * *" }));
  let code = 0;
  gw.podman.listeners.add((event) => event === "start" && setTimeout(() => gw.exit(code), 2000));
  const before = gw.reports.length;
  await gw.pass(hour);
  expect(gw.starts()).toBe(360);
  expect(gw.reports.length - before).toBeLessThanOrEqual(18);
  await gw.pass(minute);
  code = 1;
  await gw.pass(15_000);
  expect(gw.reports.at(-1).workloads[0].job.isFailing).toBe(true);
});

test("a wrong clock suspends the schedule, and a step back repeats no run", async () => {
  const gw = await device();
  gw.tellTime();
  gw.setClockError(24 * hour);
  await gw.pass(10 * minute);
  expect([gw.starts(), gw.row().reasonCode, gw.conditions()]).toMatchObject([
    0,
    "WaitingForClock",
    [{ reason: "ClockWrong" }],
  ]);
  gw.setClockError(0);
  await gw.pass(21 * minute);
  await gw.finish(0);
  gw.setClockError(-3 * minute);
  await gw.pass(10 * minute);
  expect(gw.starts()).toBe(1);
});
