import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { digestValue } from "../../core/util/digest.ts";
import { fakeEngine } from "../../simulation/device/fake-engine.ts";
import { FakePodman } from "../../simulation/device/fake-podman.ts";
import { agentWith, inMemory } from "../support/simulated-device.ts";

function wire(name, inputs, fields) {
  return { name, deployment: "d", hash: digestValue(inputs), needs: [], inputs, settings: {}, ...fields };
}

const withinMs = 600_000;

/** One machine, whose clock the test sets. The control plane answers reports only while `isAnswering` is set. */
async function gatewayWith(workloads, secrets) {
  const podman = new FakePodman({ now: Date.now, pause: async () => new Promise(setImmediate) }, 5.8);
  const state = { journal: inMemory({}), updates: inMemory([]) };
  const gateway = { podman, state, skippedMs: 0, boot: "first", isAnswering: false, usage: [] };
  const clock = () => performance.now() + gateway.skippedMs;
  let [spec, agent] = [undefined, undefined];
  const engine = fakeEngine(podman, (version) => spec.secrets?.[version] ?? agent.findRetainedSecret(version));

  gateway.start = async () => {
    agent?.closed("restarting");
    await agent?.close();
    agent = agentWith({
      device: "gw",
      engine: { ...engine, collectGarbage: (usage) => (gateway.usage = usage) },
      ...state,
      facts: {},
      host: { boot: gateway.boot, monotonicMs: clock, uptimeMs: clock },
      storeSpec: async (stored) => (spec = stored),
    });
    if (spec) await agent.resume(spec);
    const send = (payload) => {
      const answer = { v: 1, type: "answer", nonce: "n", epoch: 1, current: true, seq: JSON.parse(payload).seq };
      if (gateway.isAnswering) setImmediate(() => agent.received(JSON.stringify(answer)));
    };
    agent.opened({ nonce: "n", send });
  };
  gateway.send = (next, fields) => {
    const revision = (spec?.revision ?? 0) + 1;
    agent.received(
      JSON.stringify({ v: 1, type: "target", revision, digest: `${revision}`, workloads: next, ...fields }),
    );
  };
  gateway.update = (id, next, fields) =>
    gateway.send(next, { updates: [{ deployment: "d", id, withinMs, soakMs: 0, replaces: [] }], ...fields });
  gateway.skip = (ms) => {
    gateway.skippedMs += ms;
    return agent.reportedState().updates?.[0];
  };
  gateway.rows = () => agent.reportedState().workloads;
  const running = () => [...podman.containers.values()].filter((one) => one.state === "running");
  gateway.runs = (images) =>
    expect
      .poll(
        () =>
          running()
            .map(({ inputs }) => inputs.image)
            .sort()
            .join(" "),
        { interval: 5 },
      )
      .toBe(images);
  gateway.reports = (states) =>
    expect
      .poll(
        () =>
          agent
            .reportedState()
            .workloads.map((row) => row.state)
            .join(" "),
        { interval: 5 },
      )
      .toBe(states);

  onTestFinished(() => {
    agent.closed("the test is over");
    return agent.close().finally(() => podman.losePower());
  });
  await gateway.start();
  gateway.send(workloads, { secrets });
  await gateway.reports(workloads.map(() => "running").join(" "));
  return gateway;
}

const [v1, v2, v3] = ["v1", "v2", "v3"].map((image) => wire("a", { image }));

test("an update that is healthy but unanswered is reverted, and is tried again only under a new id", async () => {
  const other = wire("other", { image: "other" }, { deployment: "e" });
  const gateway = await gatewayWith([v1, wire("gone", { image: "gone" }), other]);
  const next = [v2, wire("added", { image: "added" }), other];
  gateway.update(1, next);
  await gateway.runs("added other v2");
  await gateway.reports("running running running");
  expect(gateway.usage.flatMap(({ images }) => images)).toEqual(expect.arrayContaining(["v1", "gone"]));
  expect(gateway.skip(withinMs)).toMatchObject({
    state: "reverted",
    reason: expect.stringContaining("did not confirm"),
  });
  await gateway.runs("gone other v1");

  await gateway.start();
  gateway.update(1, [...next, wire("marker", { image: "marker" }, { deployment: "e" })]);
  await gateway.runs("gone marker other v1");
  gateway.update(2, next);
  await gateway.runs("added other v2");
  expect(gateway.podman.of("other")[0].runs).toBe(1);
});

test("an update that is healthy and answered is confirmed for good", async () => {
  const gateway = await gatewayWith([v1]);
  gateway.isAnswering = true;
  gateway.update(1, [v2]);
  await gateway.runs("v2");
  await expect.poll(() => gateway.state.updates.value, { timeout: 5000 }).toEqual([]);
  expect(gateway.skip(withinMs)).toBeUndefined();
});

test("an update that is answered but not healthy is reverted", async () => {
  const gateway = await gatewayWith([v1]);
  gateway.isAnswering = true;
  gateway.update(1, [wire("a", { image: "sick", healthcheck: { command: ["check"] } })]);
  await gateway.runs("sick");
  await gateway.reports("running");
  expect(gateway.skip(withinMs)).toMatchObject({
    state: "reverted",
    reason: expect.stringContaining("a was not healthy"),
  });
  await gateway.runs("v1");
});

test("an update that has crashed is not confirmed by a short run, even after its container was replaced", async () => {
  const gateway = await gatewayWith([v1]);
  const updates = [{ deployment: "d", id: 1, withinMs, soakMs: 0.3 * withinMs, replaces: [] }];
  gateway.send([v2], { updates });
  await gateway.runs("v2");
  await gateway.reports("running");
  gateway.podman.exit(gateway.podman.of("a")[0].id, 1);
  await expect.poll(() => gateway.rows()[0]).toMatchObject({ state: "running", restarts: 1 });
  gateway.skip(0.2 * withinMs);

  gateway.send([v3], { updates });
  gateway.skippedMs += 0.6 * withinMs;
  await gateway.runs("v3");
  await gateway.reports("running");
  gateway.skip(0.05 * withinMs);
  await sleep(300);
  expect(gateway.skip(0)).toBeUndefined();
  expect(gateway.skip(0.2 * withinMs)?.state).toBe("reverted");
});

test("the timer waits for the first replacement, and continues through a restart and a reboot", async () => {
  const gateway = await gatewayWith([v1]);
  gateway.update(1, [wire("a", { image: "missing" })]);
  await gateway.reports("retrying");
  expect(gateway.skip(2 * withinMs)).toBeUndefined();

  gateway.update(2, [v2]);
  await gateway.runs("v2");
  await gateway.reports("running");
  gateway.skip(0.4 * withinMs);
  await gateway.start();
  gateway.skip(0.4 * withinMs);
  gateway.boot = "second";
  await gateway.start();
  await gateway.reports("running");
  expect(gateway.skip(0.1 * withinMs)?.state).not.toBe("reverted");
  expect(gateway.skip(0.1 * withinMs)?.state).toBe("reverted");
  await gateway.runs("v1");
});

test("an unconfirmed update that another one overtakes is not what the device goes back to", async () => {
  const gateway = await gatewayWith([v1]);
  gateway.update(1, [v2, wire("added", { image: "added" })]);
  await gateway.runs("added v2");
  gateway.update(2, [v3]);
  await gateway.runs("v3");
  await gateway.reports("running");
  gateway.skip(withinMs);
  await gateway.runs("v1");
});

test("a revert keeps stops and current secrets, and the rollback that follows replaces nothing", async () => {
  const using = (image, version) => wire("a", { image, env: { KEY: { secret: "key", version } } });
  const stopped = { order: { stopped: true } };
  const gateway = await gatewayWith([using("v1", "old"), wire("b", { image: "b1" })], { old: btoa("1") });
  const secrets = { new: btoa("2") };
  gateway.update(1, [using("v2", "new"), wire("b", { image: "b2" }, stopped)], { secrets });
  await gateway.runs("v2");
  await gateway.reports("running stopped");
  gateway.skip(withinMs);
  await gateway.runs("v1");
  await gateway.reports("running stopped");
  const [reverted] = gateway.podman.of("a");
  expect(reverted.secrets).toEqual(secrets);

  gateway.send([using("v1", "new"), wire("b", { image: "b1" }, { order: { action: { id: 1, kind: "start" } } })], {
    secrets,
  });
  await gateway.runs("b1 v1");
  expect([gateway.podman.of("a")[0].id, reverted.runs]).toEqual([reverted.id, 1]);
});

test("the timer is paused while the update is stopped on purpose and the control plane knows it", async () => {
  const gateway = await gatewayWith([v1]);
  gateway.isAnswering = true;
  gateway.update(1, [{ ...v2, order: { stopped: true } }]);
  await expect.poll(() => gateway.state.updates.value[0]?.timer?.boot).toBe("");
  expect(gateway.skip(2 * withinMs)?.state).toBe("suspended");
  gateway.isAnswering = false;
  gateway.update(1, [{ ...v2, order: { action: { id: 1, kind: "start" } } }]);
  await gateway.reports("running");
  expect(gateway.skip(withinMs)?.state).toBe("reverted");
});
