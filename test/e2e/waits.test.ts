import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { deployment } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { startFakeFleet } from "./support/fake-fleet.ts";
import { probe, script, service, startFleet, untilEnd } from "./support/fleet.ts";
import { longTestPodmans } from "./support/podman-sandbox.ts";

/** Starts an apply whose pull is held, and gives it once it is waiting. */
async function stuckApply(fleet, ...flags) {
  fleet.registry.hold(/app:2/);
  const file = fleet.file(deployment("d", { a: service({ image: "docker.io/test/app:2" }) }));
  const waiting = fleet.drover("apply", "-f", file, "-o", "json", ...flags);
  await expect.poll(fleet.registry.held).toBe(1);
  return { waiting };
}

test("a wait exits 3 when someone else deletes or changes its workload, and the pull is canceled", async () => {
  const fleet = await startFleet();
  for (const overtake of [
    () => fleet.ok("delete", "deployment", "d"),
    () => fleet.apply(deployment("d", { a: service() })),
  ]) {
    const { waiting } = await stuckApply(fleet);
    await overtake();
    const { exitCode, json } = await waiting;
    expect([exitCode, json.outcome]).toEqual([3, "superseded"]);
    await expect.poll(fleet.registry.held).toBe(0);
  }
  expect(await fleet.states()).toEqual({ "gw-1/a": "running" });
});

test("a wait exits 4 at its timeout, and the change stands", async () => {
  const fleet = await startFakeFleet();
  const { waiting } = await stuckApply(fleet, "--timeout", "2s");
  const { exitCode, json } = await waiting;
  expect([exitCode, json.outcome]).toEqual([4, "unfinished"]);
  fleet.registry.release();
  await expect.poll(fleet.states).toEqual({ "gw-1/a": "running" });
});

test("a wait exits 4 when its only agent is killed, and the agent catches up on its return", async () => {
  const fleet = await startFakeFleet();
  const { waiting } = await stuckApply(fleet);
  await fleet.kill("gw-1");
  const { exitCode, json } = await waiting;
  expect([exitCode, json.outcome, json.counts.offline]).toEqual([4, "unfinished", 1]);
  fleet.registry.release();
  await fleet.startAgent("gw-1");
  await expect.poll(fleet.states).toEqual({ "gw-1/a": "running" });
});

slowTest("a wait rides out a control plane that is killed and started again", async () => {
  const fleet = await startFakeFleet();
  const { waiting } = await stuckApply(fleet);
  await fleet.kill("local");
  fleet.registry.release();
  await fleet.startControlPlane();
  expect((await waiting).json).toMatchObject({ outcome: "done", counts: { done: 1 } });
});

slowTest("an offline device neither holds nor fails a wait, unless all are required", async () => {
  const fleet = await startFakeFleet(["gw-1"], { fresh: true });
  await fleet.enroll("gw-2");
  const file = fleet.file(deployment("d", { a: service() }));
  expect(await fleet.ok("apply", "-f", file)).toMatchObject({ outcome: "done", counts: { done: 1, offline: 1 } });
  expect((await fleet.drover("apply", "-f", file, "--require-all", "--timeout", "1s")).exitCode).toBe(4);
  expect(await fleet.ok("delete", "deployment", "d")).toMatchObject({ outcome: "done", counts: { done: 2 } });
});

test.each([
  ["a job that fails", script("exit 7", { restart: "no" }), /exited with code 7/],
  ["a service that keeps crashing", script("exit 9"), /exited with code 9/],
  ["an image that does not exist", service({ image: "docker.io/test/app:none" }), /manifest unknown/],
  ["a command that does not exist", service({ command: ["/nowhere"] }), /\/nowhere/],
  ["a template without a value", service({ env: { A: "${{ properties.none }}" } }), /blocked.*properties\.none/],
])("%s exits 1 with the reason, and a good version then replaces it", async (_, workload, reason) => {
  const fleet = await startFleet();
  const result = await fleet.drover("apply", "-f", fleet.file(deployment("d", { a: workload })));
  expect(result.stderr).toMatch(reason);
  expect(result.exitCode).toBe(1);
  await fleet.apply(deployment("d", { a: service() }));
  expect(await fleet.runs()).toMatchObject({ "gw-1/a": { state: "running" } });
});

for (const { title, prefix, missing } of longTestPodmans("system")) {
  test.skipIf(missing)(`a crash is no success while ${title} is too busy to be asked`, async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    const busy = join(fleet.folder, "busy");
    fleet.shim("podman", `while [ "$2" = inspect ] && [ -e ${busy} ]; do sleep 0.1; done; exec podman "$@"`);
    const { workload, put } = probe(fleet, "a", untilEnd);
    const file = fleet.file(deployment("d", { a: workload }));
    await fleet.ok("apply", "-f", file, "--settle", "0s");

    writeFileSync(busy, "");
    try {
      put("end", "9");
      await expect.poll(fleet.states).not.toEqual({ "gw-1/a": "running" });
      expect((await fleet.drover("apply", "-f", file, "--timeout", "1s")).exitCode).toBe(4);
    } finally {
      rmSync(busy);
    }
    expect(await fleet.drover("apply", "-f", file)).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining("exited with code 9"),
    });
  });
}
