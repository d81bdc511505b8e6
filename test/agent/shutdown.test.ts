import { setTimeout as delay } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { Agent } from "../../device-agent/agent.ts";
import { Stored } from "../../device-agent/state/stored.ts";
import { fakeEngine } from "../../simulation/device/fake-engine.ts";
import { FakePodman } from "../../simulation/device/fake-podman.ts";

const inputs = { image: "r.test/service:1", restart: "on-failure" };
const target = { revision: 1, digest: "d", workloads: [{ name: "a", hash: "h2", needs: [], inputs, settings: {} }] };

test.each([
  ["a new workload", undefined],
  ["the successor of a job that was removed by hand", { phase: "cleared", hash: "h1", exit: 0 }],
])("a shutdown that begins while %s is being created does not end it for good", async (_, memory) => {
  const podman = new FakePodman({ now: Date.now, pause: () => delay(1) }, 5.8);
  const journal = new Stored({ a: { memory, settings: {} } }, async () => {});
  const agentOf = (boot, isShuttingDown) =>
    new Agent({
      device: "gw",
      engine: fakeEngine(podman, () => {}),
      journal,
      drainStart: new Stored(null, async () => {}),
      host: { boot, now: Date.now, uptimeMs: () => 0, isShuttingDown },
      ...{ problems: () => [], onChange() {}, log() {} },
    });

  let closing = Promise.resolve();
  const first = agentOf("first", async () => true);
  podman.listeners.add((event) => {
    if (event === "create") closing = first.close();
  });
  await first.resume(target);
  await expect.poll(() => podman.of("a")).toHaveLength(1);
  await closing;
  await podman.stop("c1", 1000);
  podman.losePower();

  const second = agentOf("second", async () => false);
  onTestFinished(() => second.close());
  await second.resume(target);
  await expect.poll(() => podman.of("a")).toMatchObject([{ state: "running", runs: 2 }]);
});
