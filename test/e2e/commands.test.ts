import { resolve } from "node:path";
import { execa } from "execa";
import { expect, inject, test } from "vitest";
import { deployment } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { idle, probe, script, service, startFleet } from "./support/fleet.ts";

test("restart and start are carried out once, also across agent restarts and while offline", async () => {
  const fleet = await startFleet();
  const [a, job] = [probe(fleet, "a", idle), probe(fleet, "job", "true", { restart: "no" })];
  await fleet.apply(deployment("d", { a: a.workload, job: job.workload }));
  await expect.poll(fleet.states).toMatchObject({ "gw-1/job": "succeeded" });
  const { id } = (await fleet.runs())["gw-1/a"];

  await fleet.ok("restart", "gw-1", "a");
  await fleet.ok("start", "gw-1", "a", "--settle", "0s");
  await fleet.ok("start", "gw-1", "job");
  expect([a.starts(), job.starts()]).toEqual([2, 2]);

  await fleet.kill("gw-1");
  await fleet.ok("restart", "gw-1", "a", "--no-wait");
  await fleet.startAgent("gw-1");
  await expect.poll(a.starts).toBe(3);
  await fleet.kill("gw-1");
  await fleet.startAgent("gw-1");
  await fleet.settled();
  expect([a.starts(), job.starts(), (await fleet.runs())["gw-1/a"].id]).toEqual([3, 2, id]);
  expect(await fleet.drover("stop", "gw-1", "jbo")).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining('"job"'),
  });
});

slowTest("stop ends a crash loop, and a stop does not outlive its workload", async () => {
  const fleet = await startFleet();
  await fleet.applyNoWait(deployment("d", { a: script("exit 1") }));
  await expect.poll(fleet.states).toEqual({ "gw-1/a": "retrying" });
  expect(await fleet.ok("stop", "gw-1", "a")).toMatchObject({ counts: { stopped: 1 } });
  expect((await fleet.runs())["gw-1/a"].state).toMatch(/exited|created/);
  await fleet.ok("delete", "deployment", "d");
  expect(await fleet.apply(deployment("d", { a: service() }))).toMatchObject({ counts: { done: 1 } });
});

slowTest("restart --pull fetches a tag that has moved, which restart alone does not", async () => {
  const fleet = await startFleet();
  const { registryPort, archive } = inject("machine");
  const publish = async (word) => {
    const name = `127.0.0.1:${registryPort}/test/moving:latest`;
    await fleet.podman(
      "import",
      `--change=CMD ${JSON.stringify(["/bin/sh", "-c", `echo ${word}; ${idle}`])}`,
      archive,
      name,
    );
    await fleet.podman("push", "--tls-verify=false", name);
    await fleet.podman("rmi", name);
  };
  const lastLine = async () => (await fleet.drover("logs", "gw-1", "a", "--tail", "1")).stdout;
  await publish("one");
  await fleet.apply(deployment("d", { a: { image: "docker.io/test/moving" } }));
  await publish("two");
  await fleet.ok("restart", "gw-1", "a");
  expect(await lastLine()).toBe("one");
  await fleet.ok("restart", "gw-1", "a", "--pull");
  expect(await lastLine()).toBe("two");
});

slowTest("logs arrive whole, and a follower's stream ends on the device when the reader goes", async () => {
  const fleet = await startFleet();
  const talker = probe(
    fleet,
    "talker",
    "trap exit TERM; echo first; while :; do [ -e /n/more ] && echo more; sleep 0.2; done",
  );
  await fleet.apply(deployment("d", { long: script("seq 100000", { restart: "no" }), talker: talker.workload }));
  await expect.poll(fleet.states).toMatchObject({ "gw-1/long": "succeeded" });
  const { stdout, exitCode } = await fleet.drover("logs", "gw-1", "long");
  expect([exitCode, stdout === Array.from({ length: 100_000 }, (_, i) => i + 1).join("\n")]).toEqual([0, true]);
  expect((await fleet.containers())["gw-1/long"].inspection.HostConfig.LogConfig.Size).toMatch(/^10(\.\d+)?MB$/);

  const { id } = (await fleet.runs())["gw-1/talker"];
  const readers = async () => (await execa("pgrep", ["-fc", `^podman logs .*${id}`], { reject: false })).stdout;
  for (const signal of ["SIGINT", "SIGKILL"]) {
    const follower = execa(process.execPath, [resolve("dist/drover.js"), "logs", "gw-1", "talker", "--follow"], {
      env: fleet.env,
      reject: false,
    });
    let seen = "";
    follower.stdout.on("data", (chunk) => (seen += chunk));
    await expect.poll(() => seen).toContain("first");
    talker.put("more");
    await expect.poll(() => seen).toContain("more");
    expect(await readers()).toBe("1");
    follower.kill(signal);
    await expect.poll(readers).toBe("0");
  }

  expect((await fleet.drover("logs", "gw-1", "none")).exitCode).toBe(2);
  await fleet.kill("gw-1");
  await expect.poll(() => fleet.device("gw-1")).toMatchObject({ online: false });
  expect((await fleet.drover("logs", "gw-1", "long")).exitCode).toBe(4);
});
