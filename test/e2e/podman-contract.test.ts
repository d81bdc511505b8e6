import { setTimeout as delay } from "node:timers/promises";
import { expect, test } from "vitest";
import { startLagMs } from "../../device-agent/workloads/checkpoint/classify-exit.ts";
import { parseDesired } from "../../device-agent/workloads/desired.ts";
import { fakeEngine } from "../../simulation/device/fake-engine.ts";
import { FakePodman, fakeVersions } from "../../simulation/device/fake-podman.ts";
import { realEngine } from "./support/engine.ts";
import { rebootedPodmans, recordsStops, remembersStops } from "./support/podman-sandbox.ts";

/** Ends on SIGTERM, and with code 3 on SIGUSR2. */
const command = ["sh", "-c", "trap 'exit 0' TERM; trap 'exit 3' USR2; echo ready; sleep 9999 & wait"];
const image = "docker.io/test/app:1";

async function real(prefix) {
  const { engine, podman, powerOff, version } = await realEngine(prefix);
  const starts = new Map();
  return {
    version,
    engine,
    async ready(id) {
      starts.set(id, (starts.get(id) ?? 0) + 1);
      await expect.poll(async () => (await podman("logs", id)).split("ready").length - 1).toBe(starts.get(id));
    },
    crash: async (id) => process.kill(Number(await podman("inspect", "--format={{.State.Pid}}", id)), "SIGUSR2"),
    stopByHand: (id) => podman("stop", id),
    powerOff,
  };
}

function fake(version) {
  const podman = new FakePodman({ now: Date.now, pause: (leastMs) => delay(leastMs) }, version);
  return {
    version: `${version}.0`,
    engine: fakeEngine(podman, () => {}),
    ready() {},
    crash: (id) => podman.exit(id, 3),
    stopByHand: (id) => podman.stop(id, 10_000),
    powerOff: () => podman.losePower(),
  };
}

/** What the agent relies on, and what the simulation therefore takes podman to do. */
async function contract({ engine, version, ready, crash, stopByHand, powerOff }) {
  const specFor = (name, inputs) =>
    parseDesired("gw", { name, hash: "h1", needs: [], inputs: { image, command, ...inputs }, settings: {} });
  const look = async (id) => (await engine.inspect([id]))[0];
  const becomes = (id, fields) => expect.poll(() => look(id), { interval: 50 }).toMatchObject(fields);
  const act = async (type, id) => engine.perform("a", { type, container: await look(id), timeout: 10 });
  const quiet = { networks: { none: [] } };

  const spec = specFor("a", { ...quiet, restart: "on-failure:1" });
  const { signal } = new AbortController();
  await expect(engine.perform("a", { type: "run", spec })).rejects.toThrow("image not known");
  const missing = specFor("m", { image: "docker.io/test/missing:1" });
  await expect(engine.ensureImages(missing, false, signal)).rejects.toThrow("manifest unknown");
  await engine.ensureImages(spec, false, signal);

  const a = await engine.perform("a", { type: "create", spec });
  expect(await look(a)).toMatchObject({ state: "created", startedAt: 0, workload: "a", hash: "h1", ...spec.claims });
  expect(await engine.list()).toMatchObject([{ id: a, workload: "a" }]);
  await expect(engine.perform("a", { type: "run", spec })).rejects.toThrow("already in use");

  // The policy restarts it once, and then leaves it. A start begins the count again.
  await act("start", a);
  await ready(a);
  await crash(a);
  await becomes(a, { state: "running", restartCount: 1, exitCode: 0 });
  await ready(a);
  await crash(a);
  await becomes(a, { state: "exited", restartCount: 1, exitCode: 3, stoppedByUser: false });
  await act("start", a);
  await ready(a);
  expect(await look(a)).toMatchObject({ state: "running", restartCount: 0 });

  // Podman 4.3 cannot tell a stop from an exit that the policy would have left alone.
  await stopByHand(a);
  await becomes(a, { state: "exited", exitCode: 0, stoppedByUser: recordsStops(version) });

  const b = await engine.perform("b", { type: "run", spec: specFor("b", quiet) });
  await ready(b);
  await stopByHand(b);
  await becomes(b, { state: "exited", stoppedByUser: true });
  await act("start", b);
  await act("initOnly", b);
  await becomes(b, { state: "ready", restartCount: 0 });
  await act("start", b);
  await engine.perform("b", { type: "rename", container: await look(b), name: "other", cancelsHandOver: false });
  expect(await look(b)).toMatchObject({ state: "running", name: "other", stoppedByUser: false });

  await act("remove", a);
  expect(await engine.inspect([a, b])).toMatchObject([{ id: b }]);

  // A power cut clears the count, and gives a run that it cuts off no end. A stop from before it still shows.
  const c = await engine.perform("c", { type: "run", spec: specFor("c", quiet) });
  await ready(c);
  await crash(c);
  await becomes(c, { state: "running", restartCount: 1 });
  const { startedAt, finishedAt } = await look(c);
  expect(startedAt - finishedAt).toBeGreaterThanOrEqual(startLagMs);
  await stopByHand(b);
  await powerOff();
  const cutOff = { state: version.startsWith("4.") ? "created" : "exited", restartCount: 0, exitCode: 0 };
  expect(await look(c)).toMatchObject({ ...cutOff, startedAt, finishedAt, stopRecorded: false, ranThisBoot: false });
  const stopped = { state: "exited", stoppedByUser: true };
  expect(await look(b)).toMatchObject({ ...stopped, stopRecorded: remembersStops(version), ranThisBoot: false });

  // A run since the boot shows, also once it is over.
  await act("start", b);
  await stopByHand(b);
  await becomes(b, { ...stopped, ranThisBoot: true });
}

test.each(fakeVersions)("the simulation's podman %s keeps the contract", (version) => contract(fake(version)));

for (const { title, prefix, missing } of rebootedPodmans("newer")) {
  test.skipIf(missing)(`${title} keeps the contract`, async () => contract(await real(prefix)));
}
