import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { deployment, deviceDocument } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { script, service, startFleet } from "./support/fleet.ts";

test("every field reaches the container, and values arrive byte for byte", async () => {
  const fleet = await startFleet(["gw-1"], { bridge: true });
  const out = join(fleet.folder, "out");
  mkdirSync(out, { mode: 0o777 });
  const awkward = `"quotes" 'too' & <b>, $HOME $(id) \\n ünï\nsecond line\n\tthird `;
  await fleet.apply(
    deviceDocument("gw-1", { properties: { site: awkward }, env: { job: { OWN: "of this device" } } }),
    deployment("d", {
      job: service({
        entrypoint: ["sh", "-c", 'printf "%s|" "$SITE" "$OWN" "$0" "$1" "$PWD" >/out/seen', "--not-a-flag"],
        command: ["${{ device.name }} $${{ kept }}"],
        env: { SITE: "${{ properties.site }}", OWN: "overridden" },
        workdir: "/tmp",
        volumes: [`${out}:/out`],
        restart: "no",
      }),
      limited: service({
        user: "1000",
        volumes: ["data:/data"],
        limits: { memory: "64m", cpus: 0.5 },
        podmanArgs: ["--name", "chosen", "--hostname=edge"],
      }),
    }),
  );
  await expect.poll(fleet.states).toEqual({ "gw-1/job": "succeeded", "gw-1/limited": "running" });
  expect(readFileSync(join(out, "seen"), "utf8")).toBe(
    `${awkward}|of this device|--not-a-flag|gw-1 \${{ kept }}|/tmp|`,
  );
  expect((await fleet.containers())["gw-1/limited"].inspection).toMatchObject({
    Name: "chosen",
    Config: { User: "1000", Hostname: "edge" },
    HostConfig: { Memory: 64 * 2 ** 20, NanoCpus: 5e8 },
  });

  await fleet.ok("delete", "deployment", "d");
  expect(await fleet.podman("volume", "ls", "--quiet")).toBe("data");
});

test("a workload waits for its dependencies to run, succeed or fail", async () => {
  const fleet = await startFleet();
  const gate = join(fleet.folder, "gate");
  mkdirSync(gate);
  const job = (code) =>
    script(`until [ -e /gate/open ]; do sleep 0.1; done; exit ${code}`, { restart: "no", volumes: [`${gate}:/gate`] });
  await fleet.applyNoWait(
    deployment("d", {
      good: job(0),
      bad: job(1),
      after: service({ dependsOn: { good: "succeeded", bad: "failed" } }),
      last: service({ dependsOn: { after: "running" } }),
      never: service({ dependsOn: { good: "failed" } }),
    }),
  );
  const waiting = { "gw-1/after": "waiting", "gw-1/last": "waiting", "gw-1/never": "waiting" };
  await expect.poll(fleet.states).toEqual({ "gw-1/good": "running", "gw-1/bad": "running", ...waiting });
  writeFileSync(join(gate, "open"), "");
  await expect.poll(fleet.states).toMatchObject({ "gw-1/after": "running", "gw-1/last": "running" });
  expect((await fleet.workloads())["gw-1/never"]).toMatchObject({
    state: "waiting",
    reason: "waiting for good to fail, but it has succeeded",
  });
});

slowTest("a target larger than one MQTT message arrives whole", async () => {
  const fleet = await startFleet();
  const env = { A: "a".repeat(100_000), B: "b".repeat(100_000) };
  await fleet.apply(deployment("d", { big: service({ env }) }));
  expect((await fleet.containers())["gw-1/big"].inspection.Config.Env).toContain(`B=${env.B}`);
});

slowTest("an agent that has lost its target removes nothing, and gets the target again", async () => {
  const fleet = await startFleet();
  await fleet.apply(deployment("d", { a: service() }));
  await fleet.podman("run", "-d", "--name=not-ours", "docker.io/test/app:1");
  const first = await fleet.runs();
  await fleet.kill("gw-1");
  rmSync(join(fleet.stateOf("gw-1"), "workloads.json"));
  writeFileSync(join(fleet.stateOf("gw-1"), "target.json"), '{"format":1,"bo');
  await fleet.startAgent("gw-1");
  await fleet.apply(deployment("e", { b: service() }));
  expect(await fleet.runs()).toMatchObject(first);
  expect(await fleet.podman("inspect", "--format={{.State.Status}}", "not-ours")).toBe("running");
});

test("with no control plane, the agent runs its last target", async () => {
  const fleet = await startFleet();
  await fleet.apply(deployment("d", { a: service() }));
  await Promise.all([fleet.kill("local"), fleet.kill("gw-1")]);
  await fleet.podman("rm", "--all", "--force");
  await fleet.startAgent("gw-1", { until: "no connection" });
  await expect.poll(fleet.runs).toMatchObject({ "gw-1/a": { state: "running" } });
  expect(fleet.registry.pulls).toHaveLength(1);
});

slowTest("deleting a device removes its containers and shuts it out; with --force they stay", async () => {
  const fleet = await startFleet(["gw-1", "gw-2"]);
  await fleet.apply(deployment("d", { a: service() }));
  expect(await fleet.ok("delete", "device", "gw-1")).toMatchObject({ outcome: "done" });
  expect(await fleet.ok("delete", "device", "gw-2", "--force")).toMatchObject({ outcome: "done" });
  expect(await fleet.ok("get", "devices")).toEqual([]);
  for (const device of ["gw-1", "gw-2"]) {
    await expect.poll(() => fleet.log.join("")).toMatch(new RegExp(`${device}: .*Not authorized`));
  }
  expect(Object.keys(await fleet.runs())).toEqual(["gw-2/a"]);
});
