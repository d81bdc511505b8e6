import { PassThrough } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { fakeEngine } from "../../simulation/device/fake-engine.ts";
import { FakePodman } from "../../simulation/device/fake-podman.ts";
import { agentWith, inMemory } from "../support/simulated-device.ts";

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
