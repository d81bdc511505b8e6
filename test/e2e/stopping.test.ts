import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { deployment } from "../support/documents.ts";
import { probe, service, startFleet } from "./support/fleet.ts";
import { longTestPodmans } from "./support/podman-sandbox.ts";

describe.for(longTestPodmans("system"))("on $title", ({ prefix, missing }) => {
  const it = test.skipIf(missing);

  it("what podman stop stopped stays stopped, until podman start", async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    const both = (a, b) => deployment("d", { a: service({ env: { V: a } }), b: service({ env: { V: b } }) });
    await fleet.apply(both("1", "1"));
    await fleet.podman("stop", "drover.gw-1.b");
    await expect.poll(fleet.states).toEqual({ "gw-1/a": "running", "gw-1/b": "stopped" });
    const { "gw-1/b": stopped } = await fleet.runs();

    expect(await fleet.asPlanned("apply", "-f", fleet.file(both("2", "1")))).toEqual(["replace gw-1/a env.V"]);
    await fleet.kill("gw-1");
    await fleet.startAgent("gw-1");
    expect((await fleet.apply(both("3", "1"))).counts).toMatchObject({ done: 1, stopped: 1 });
    expect((await fleet.runs())["gw-1/b"]).toEqual(stopped);

    expect((await fleet.apply(both("3", "2"))).counts).toMatchObject({ done: 1, stopped: 1 });
    const { "gw-1/b": replaced } = await fleet.containers();
    expect([replaced.state, replaced.inspection.Config.Env.includes("V=2")]).toEqual(["created", true]);

    await fleet.podman("start", "drover.gw-1.b");
    await expect.poll(fleet.states).toEqual({ "gw-1/a": "running", "gw-1/b": "running" });
  });

  it("a stop and a crash while the agent is down are told apart", async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    await fleet.apply(deployment("d", { stopped: service(), crashed: service() }));
    const before = await fleet.containers();
    await fleet.kill("gw-1");
    await fleet.podman("stop", "drover.gw-1.stopped");
    process.kill(before["gw-1/crashed"].inspection.State.Pid, "SIGKILL");
    await fleet.startAgent("gw-1");
    await expect.poll(fleet.states).toEqual({ "gw-1/crashed": "running", "gw-1/stopped": "stopped" });
    await expect
      .poll(async () => (await fleet.runs())["gw-1/crashed"].startedAt)
      .not.toBe(before["gw-1/crashed"].startedAt);
  });

  it("a container whose monitor was killed is brought back once it has died", async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    await fleet.apply(deployment("d", { a: service() }));
    const { id, inspection } = (await fleet.containers())["gw-1/a"];
    await fleet.kill("gw-1");
    for (const pid of [inspection.State.ConmonPid, inspection.State.Pid]) process.kill(pid, "SIGKILL");
    await expect.poll(() => existsSync(`/proc/${inspection.State.Pid}`)).toBe(false);
    await fleet.startAgent("gw-1");
    await expect.poll(async () => (await fleet.runs())["gw-1/a"]?.id ?? id).not.toBe(id);
    await expect.poll(fleet.states).toEqual({ "gw-1/a": "running" });
  });

  it("restart policies mean what Docker's do", async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    const thenStay = '[ "$(cat /n/starts)" = x ] || exec sleep 999; exit';
    const cases = {
      never: probe(fleet, "never", "exit 1", { restart: "no" }),
      clean: probe(fleet, "clean", "exit 0", { restart: "on-failure" }),
      limited: probe(fleet, "limited", "exit 1", { restart: "on-failure:2" }),
      failure: probe(fleet, "failure", `${thenStay} 1`, { restart: "on-failure" }),
      always: probe(fleet, "always", `${thenStay} 0`, { restart: "always" }),
      unless: probe(fleet, "unless", `${thenStay} 0`),
    };
    const map = (pick) => Object.fromEntries(Object.entries(cases).map(([name, one]) => [name, pick(one)]));
    await fleet.applyNoWait(
      deployment(
        "d",
        map(({ workload }) => workload),
      ),
    );
    await expect.poll(fleet.states).toEqual({
      "gw-1/never": "failed",
      "gw-1/clean": "succeeded",
      "gw-1/limited": "failed",
      "gw-1/failure": "running",
      "gw-1/always": "running",
      "gw-1/unless": "running",
    });
    await expect
      .poll(() => map(({ starts }) => starts()))
      .toEqual({ never: 1, clean: 1, limited: 3, failure: 2, always: 2, unless: 2 });
  });

  it("a crash loop is backed off, recovers by itself, and can be stopped during a pause", async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    const [heals, stays] = ["heals", "stays"].map((name) =>
      probe(fleet, name, "[ -e /n/well ] && exec sleep 999; exit 3"),
    );
    await fleet.applyNoWait(deployment("d", { heals: heals.workload, stays: stays.workload }));
    const stateOf = async (name) => (await fleet.runs())[`gw-1/${name}`]?.state;
    const isPaused = async (name) => (await stateOf(name)) === "initialized";
    await expect.poll(() => stateOf("heals")).toBe("initialized");
    heals.put("well");
    const steps = () => fleet.logged().match(/stays: (initOnly|start)/g);
    // The pause may be about to end, or its start be under way, and podman ignores a stop between two runs.
    const stopInPause = async () => {
      if (!(await isPaused("stays")) || steps().at(-1) !== "stays: initOnly") return undefined;
      await fleet.podman("stop", "drover.gw-1.stays");
      return stateOf("stays");
    };
    const tryStop = async () => (await isPaused("stays")) && fleet.whileFrozen("gw-1", stopInPause);
    await expect.poll(tryStop).toBeOneOf(["stopped", "exited"]);
    const starts = stays.starts();

    await expect.poll(fleet.states, { timeout: 90_000 }).toEqual({ "gw-1/heals": "running", "gw-1/stays": "stopped" });
    expect(stays.starts()).toBe(starts);
  });

  it("a container that is removed by hand is created again, unless it is a job that has ended", async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    const job = probe(fleet, "job", "exit 0", { restart: "no" });
    await fleet.apply(deployment("d", { a: service(), job: job.workload }));
    await expect.poll(fleet.states).toMatchObject({ "gw-1/job": "succeeded" });
    const before = await fleet.runs();
    await fleet.podman("rm", "drover.gw-1.job");
    await fleet.podman("rm", "--force", "drover.gw-1.a");
    await expect.poll(fleet.runs).toEqual({ "gw-1/a": expect.objectContaining({ state: "running" }) });
    expect((await fleet.runs())["gw-1/a"].id).not.toBe(before["gw-1/a"].id);
    expect([(await fleet.states())["gw-1/job"], job.starts()]).toEqual(["succeeded", 1]);
  });
});
