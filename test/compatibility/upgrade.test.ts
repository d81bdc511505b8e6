import { expect, test } from "vitest";
import { idle, probe, script, service, startFleet } from "../e2e/support/fleet.ts";
import { builtProgram, runProgram } from "../support/cli.ts";
import { deployment, deviceDocument } from "../support/documents.ts";
import { release, releasedProgram } from "./release.ts";

const setSecret = async (fleet, input) => {
  const options = { env: fleet.env, input, programs: fleet.programs };
  const { exitCode, stderr } = await runProgram("drover", ["secret", "set", "token", "--settle", "0s"], options);
  expect(exitCode, stderr).toBe(0);
};

const web = script(`echo "$SITE $TOKEN $(cat /etc/motd)"; ${idle}`, {
  env: { SITE: "${{ properties.site }}", TOKEN: { secret: "token" } },
  files: { "/etc/motd": "hello" },
});

async function restartWith(fleet, programs, name) {
  const before = fleet.programs;
  await fleet.kill(name, "SIGTERM");
  fleet.programs = programs;
  await (name === "local" ? fleet.startControlPlane() : fleet.startAgent(name));
  fleet.programs = before;
}

test.skipIf(!release)(
  "what the release stored opens whole and restarts nothing, and its programs keep working meanwhile",
  async () => {
    const fleet = await startFleet(["gw-1"], { programs: releasedProgram, fresh: true });
    const job = probe(fleet, "job", "exit 0", { restart: "no" });
    await setSecret(fleet, "first");
    await fleet.apply(
      deviceDocument("gw-1", { properties: { site: "berlin" } }),
      deployment("d", { web, job: job.workload, off: service(), byHand: service() }, { where: "site == berlin" }),
    );
    await fleet.ok("stop", "gw-1", "off");
    await fleet.podman("stop", "drover.gw-1.byHand");
    const states = { "gw-1/web": "running", "gw-1/job": "succeeded", "gw-1/off": "stopped", "gw-1/byHand": "stopped" };
    await expect.poll(fleet.states).toEqual(states);
    const { token } = await fleet.ok("token", "create", "--property", "site=lisbon");
    const stored = () =>
      Promise.all(
        ["get deployments", "history", "token list", "secret list"].map((line) => fleet.ok(...line.split(" "))),
      );
    const [runs, before, { revision }] = await Promise.all([fleet.runs(), stored(), fleet.device("gw-1")]);

    // The control plane is new, and the agent and the CLI are the release's.
    await restartWith(fleet, builtProgram, "local");
    await fleet.inSync();
    expect(await stored()).toMatchObject(before);
    expect(await fleet.device("gw-1")).toMatchObject({ revision });
    expect(await fleet.settled()).toEqual(states);
    expect((await fleet.drover("logs", "gw-1", "web")).stdout).toBe("berlin first hello");
    await fleet.kill("gw-1");
    await expect.poll(() => fleet.device("gw-1")).toMatchObject({ online: false });

    // Everything is new. The CLI finds the control plane by the context that the release saved.
    fleet.programs = builtProgram;
    fleet.env.DROVER_CONTEXT = undefined;
    await fleet.startAgent("gw-1");
    expect(await fleet.settled()).toEqual(states);
    expect([await fleet.runs(), job.starts()]).toMatchObject([runs, 1]);
    await setSecret(fleet, "second");
    expect((await fleet.drover("logs", "gw-1", "web")).stdout).toBe("berlin second hello");

    const enrolling = await fleet.agent("enroll", "--state", fleet.stateOf("gw-2"), "--name", "gw-2", "--token", token);
    expect(enrolling.exitCode, enrolling.stderr).toBe(0);
    expect(await fleet.ok("match", "site == lisbon")).toMatchObject([{ name: "gw-2" }]);
  },
);

test.skipIf(!release)("the released agent and CLI take a new gateway from enrollment to deletion", async () => {
  const fleet = await startFleet([], { fresh: true });
  fleet.programs = releasedProgram;
  await fleet.enroll("gw-1");
  await fleet.startAgent("gw-1");
  const staged = (a) =>
    deployment("d", { a }, { all: true, rollout: { waves: [1], soak: "1s", onFailure: "rollback" } });
  await fleet.inSync();
  expect(await fleet.apply(staged(service()))).toMatchObject({ rollout: { state: "completed" }, counts: { done: 1 } });
  const bad = await fleet.drover("apply", "-f", fleet.file(staged(script("exit 1"))), "-o", "json");
  expect([bad.exitCode, bad.json.rollout.state]).toEqual([1, "rolled-back"]);
  expect(await fleet.ok("drain", "gw-1")).toMatchObject({ outcome: "done" });
  expect(await fleet.ok("delete", "device", "gw-1")).toMatchObject({ outcome: "done" });
  expect([await fleet.ok("get", "devices"), await fleet.runs()]).toEqual([[], {}]);
});

test.skipIf(!release)("an agent and a CLI that are upgraded before their control plane work with it", async () => {
  const fleet = await startFleet(["gw-1"], { programs: releasedProgram, fresh: true });
  await fleet.apply(deployment("d", { a: service() }));
  const runs = await fleet.runs();
  await restartWith(fleet, builtProgram, "gw-1");
  fleet.programs = builtProgram;
  expect(await fleet.apply(deployment("e", { b: service() }))).toMatchObject({ counts: { done: 1 } });
  expect(await fleet.runs()).toMatchObject(runs);
});
