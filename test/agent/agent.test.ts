import { PassThrough } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { toPodmanError } from "../../device-agent/podman/cli.ts";
import { fakeEngine } from "../../simulation/device/fake-engine.ts";
import { FakePodman } from "../../simulation/device/fake-podman.ts";
import { agentWith, inMemory } from "../support/simulated-device.ts";
import { steppedAgent } from "./stepped-agent.ts";

const inputs = { image: "r.test/service:1", restart: "on-failure" };
const target = { revision: 1, digest: "d", workloads: [{ name: "a", hash: "h2", needs: [], inputs, settings: {} }] };
const newPodman = () => new FakePodman({ now: Date.now, pause: () => delay(1) }, 5.8);

function agentOn(podman, { engine, ...parts } = {}) {
  const agent = agentWith({ device: "gw", engine: { ...fakeEngine(podman, () => {}), ...engine }, ...parts });
  onTestFinished(() => agent.close());
  return agent;
}

test.each([
  ["a new workload", undefined],
  ["the successor of a job that was removed by hand", { phase: "completedAndRemoved", hash: "h1", exit: 0 }],
])("a shutdown that begins while %s is being created does not end it for good", async (_, checkpoint) => {
  const podman = newPodman();
  const journal = inMemory({ a: { checkpoint, settings: {} } });
  const first = agentOn(podman, { journal, host: { boot: "earlier", isShuttingDown: async () => true } });
  const closed = new Promise((resolve) =>
    podman.listeners.add((event) => event === "create" && resolve(first.close())),
  );
  await first.resume(target);
  await closed;
  await podman.stop("c1", 1000);
  podman.losePower();

  await agentOn(podman, { journal }).resume(target);
  await expect.poll(() => podman.of("a")).toMatchObject([{ state: "running", runs: 2 }]);
});

test.each([
  ["a crash ends", { exitCode: 9, after: 0 }, "stopping"],
  ["the late news of an earlier run's crash does not end", { exitCode: 9, after: -1 }, "running"],
  ["a job's success waits for podman's word to end", { exitCode: 0, after: 0 }, "running"],
])("while podman does not answer, %s the report of a run", async (_, { exitCode, after }, state) => {
  const podman = newPodman();
  const events = new PassThrough({ objectMode: true });
  let answering = Promise.resolve();
  const inspect = vi.fn((ids) => answering.then(() => fakeEngine(podman).inspect(ids)));
  const agent = agentOn(podman, { engine: { inspect, watch: () => events } });
  await agent.resume(target);
  await expect.poll(() => agent.reportedState().workloads).toMatchObject([{ state: "running" }]);

  let answer = () => {};
  answering = new Promise((resolve) => {
    answer = resolve;
  });
  onTestFinished(() => answer());
  inspect.mockClear();
  const [{ id, startedAt }] = podman.of("a");
  events.write({ id, workload: "a", exitCode, at: startedAt + after });
  await expect.poll(() => inspect).toHaveBeenCalled();
  expect(agent.reportedState().workloads).toMatchObject([{ state }]);
  // Podman has the last word.
  answer();
  await expect.poll(() => agent.reportedState().workloads).toMatchObject([{ state: "running" }]);
});

test("an agent with no state whose first listing fails says so, and soon lists again", async () => {
  const podman = newPodman();
  const earlier = agentOn(podman);
  await earlier.resume(target);
  await expect.poll(() => podman.of("a")).toMatchObject([{ state: "running" }]);
  await earlier.close();

  const failures = [new Error("database is locked")];
  const list = () => (failures.length > 0 ? Promise.reject(failures.pop()) : fakeEngine(podman).list());
  const agent = agentOn(podman, { engine: { list } });
  await agent.resume({ revision: 2, digest: "e", workloads: [] });
  expect(agent.reportedState()).toMatchObject({
    unlisted: true,
    problems: [expect.stringContaining("database is locked")],
  });
  await expect.poll(() => podman.of("a"), { timeout: 30_000 }).toEqual([]);
  expect(agent.reportedState()).toMatchObject({ unlisted: undefined, problems: [] });
});

const many = Array.from({ length: 100 }, (_, i) => ({ ...target.workloads[0], name: `w${i}` }));

test.each([
  ["a deletion", { workloads: [] }],
  ["a drain", { workloads: many, drain: {} }],
])("after %s, only the starts that are under way go ahead", async (_, next) => {
  const podman = newPodman();
  const [started, waiting] = [[], []];
  let isHeld = true;
  async function perform(workload, operation) {
    if (operation.type === "run") started.push(workload);
    if (isHeld) await new Promise((resolve) => waiting.push(resolve));
    return fakeEngine(podman, () => {}).perform(workload, operation);
  }
  const agent = agentOn(podman, { engine: { perform } });
  const states = () => agent.reportedState().workloads.map(({ state }) => state);
  await agent.resume({ ...target, workloads: many });
  await expect.poll(() => [started.length, states().includes("pulling")], { timeout: 30_000 }).toEqual([4, false]);

  await agent.resume({ revision: 2, digest: "e", ...next });
  isHeld = false;
  for (const resolve of waiting) resolve();
  await expect
    .poll(() => states().filter((state) => state !== "stopped" && state !== "waiting"), { timeout: 30_000 })
    .toEqual([]);
  expect(started).toHaveLength(4);
});

const rowsOf = (agent) => () => agent.reportedState().workloads;
const spec = { v: 1, type: "target", ...target };

/** Returns an agent, the specs that it has stored, and a function that delivers a spec and waits until it is handled. */
function receivingAgent(podman = newPodman()) {
  const stored = [];
  const agent = agentOn(podman, { storeSpec: async (value) => void stored.push(value) });
  const deliver = (message) => {
    agent.received(JSON.stringify(message));
    return new Promise(setImmediate);
  };
  return { agent, stored, deliver };
}

test("a spec is stored with the sections that the agent does not know, and the agent reports them", async () => {
  const { agent, stored, deliver } = receivingAgent();
  const later = { ...spec, sections: ["workloads", "windows"], windows: { cron: "0 3 * * *" } };
  await deliver(later);
  expect(stored).toEqual([later]);
  await expect.poll(rowsOf(agent)).toMatchObject([{ state: "running" }]);
  expect(agent.reportedState()).toMatchObject({
    revision: 1,
    capabilities: ["drain", "wipe", "updates", "windows", "workloads"],
    conditions: [{ reason: "UnsupportedSection", section: "windows" }],
    problems: [expect.stringContaining("windows")],
  });
  await deliver({ ...spec, revision: 2 });
  expect(agent.reportedState().conditions).toEqual([]);
});

test("a spec that the released agent stored without some fields is stored again, once, and keeps its secrets", async () => {
  const { agent, stored, deliver } = receivingAgent();
  await agent.resume({ ...spec, secrets: { v1: "eA==" } });
  const whole = { ...spec, windows: {} };
  for (const message of [{ ...whole, digest: "other" }, whole, whole]) await deliver(message);
  expect(stored).toEqual([{ ...whole, secrets: { v1: "eA==" } }]);
});

test.each([
  ["podmanArgs", { inputs: { ...inputs, podmanArgs: ["image"] } }],
  ["a kube manifest", { needs: ["kube"], inputs: { kube: [null] } }],
])("a workload with malformed %s keeps its container, and affects no other", async (_, fields) => {
  const podman = newPodman();
  const agent = agentOn(podman);
  await agent.resume(target);
  await expect.poll(rowsOf(agent)).toMatchObject([{ state: "running" }]);
  const [a] = target.workloads;
  await agent.resume({
    revision: 2,
    digest: "e",
    workloads: [
      { ...a, hash: "h3", ...fields },
      { ...a, name: "b" },
    ],
  });
  await expect
    .poll(rowsOf(agent))
    .toMatchObject([
      { state: "waiting", reasonCode: "AgentTooOld", reason: expect.stringContaining("cannot parse") },
      { state: "running" },
    ]);
  expect(podman.of("a")).toMatchObject([{ hash: "h2", state: "running" }]);
});

test("a stored section that cannot be parsed is reported, and containers keep running", async () => {
  const podman = newPodman();
  const earlier = agentOn(podman);
  await earlier.resume(target);
  await expect.poll(rowsOf(earlier)).toMatchObject([{ state: "running" }]);
  await earlier.close();

  const agent = agentOn(podman);
  await agent.resume({ revision: 2, digest: "e", workloads: { a: "later format" } });
  const conditions = [{ reason: "UnsupportedSection", section: "workloads" }];
  expect(agent.reportedState()).toMatchObject({ revision: 2, unlisted: true, conditions });
  await agent.resume({ ...target, revision: 3 });
  await expect
    .poll(() => agent.reportedState())
    .toMatchObject({ unlisted: undefined, workloads: [{ state: "running" }] });
  expect(podman.of("a")).toMatchObject([{ id: "c1", runs: 1 }]);
});

test.each([
  ["Error: write /var/lib/containers/x: no space left on device", "DiskFull", [{ reason: "DiskFull" }]],
  ["Error: manifest unknown", "ImagePullFailed", []],
])("a pull that fails with %j is reported as %s", async (stderr, reasonCode, conditions) => {
  const ensureImages = () => Promise.reject(toPodmanError({ exitCode: 125, stderr }));
  const agent = agentOn(newPodman(), { engine: { ensureImages } });
  await agent.resume(target);
  await expect
    .poll(() => agent.reportedState())
    .toMatchObject({ workloads: [{ state: "retrying", reasonCode }], conditions });
});

test.each([3_600_000, -3_600_000])(
  "a clock step of %i ms does not end a hand-over, but its timeout does",
  async (stepMs) => {
    const offset = { wall: 0, monotonic: 0 };
    const host = { now: () => Date.now() + offset.wall, monotonicMs: () => performance.now() + offset.monotonic };
    const podman = new FakePodman({ now: host.now, pause: () => delay(1) }, 5.8);
    const events = new PassThrough({ objectMode: true });
    const inspect = vi.fn(fakeEngine(podman).inspect);
    const agent = agentOn(podman, { host, engine: { inspect, watch: () => events } });
    const handingOver = (revision, hash) => ({
      revision,
      digest: hash,
      workloads: [{ ...target.workloads[0], hash, settings: { update: "hand-over", handOverTimeout: 600 } }],
    });
    const reinspect = async () => {
      inspect.mockClear();
      events.write({ id: "c2", workload: "a", at: 0 });
      await expect.poll(() => inspect).toHaveBeenCalled();
    };
    await agent.resume(handingOver(1, "h1"));
    await expect.poll(rowsOf(agent)).toMatchObject([{ state: "running" }]);
    await agent.resume(handingOver(2, "h2"));
    const duringHandOver = [{ reason: "the old container is handing over" }];
    await expect.poll(rowsOf(agent)).toMatchObject(duringHandOver);

    offset.wall = stepMs;
    await reinspect();
    expect(agent.reportedState().workloads).toMatchObject(duringHandOver);
    offset.monotonic = 600_000;
    await reinspect();
    await expect.poll(() => podman.of("a")).toMatchObject([{ hash: "h2" }]);
  },
);

test("a spec is not acknowledged while a later one cannot be stored, as each report would have it sent again", async () => {
  const device = steppedAgent();
  await device.receive([]);
  device.whileStoring(() => Promise.reject(new Error("no space left on device")));
  const reports = [];
  device.connect((payload) => reports.push(payload));
  await device.receive([], { revision: 3 });
  const before = reports.length;
  // A table that was restored from a backup can be between the two revisions.
  for (let resends = 0; resends < 3; resends++) await device.receive([], { revision: 2 });
  expect(reports.slice(before)).toEqual([]);

  device.whileStoring(async () => {});
  await device.pass(6000);
  expect(JSON.parse(reports.at(-1)).revision).toBe(3);
});
