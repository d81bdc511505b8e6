import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { deployment } from "../support/documents.ts";
import { probe, script, service, startFleet, untilEnd } from "./support/fleet.ts";
import { longTestPodmans, rebootedPodmans, recordsStops, remembersStops } from "./support/podman-sandbox.ts";

const policies = ["no", "on-failure", "always", "unless-stopped"];
const stoppers = ["drover", "podman"];
const cells = stoppers.flatMap((by) => policies.map((policy) => ({ by, policy, name: `${by}-${policy}` })));

/** Fails on SIGTERM, so that `on-failure` would restart it. */
const workload = (restart, version) =>
  script("trap 'exit 1' TERM; sleep 9999 & wait", { restart, env: { V: version }, networks: ["none"] });
const documentOf = (version) =>
  deployment("d", Object.fromEntries(cells.map(({ name, policy }) => [name, workload(policy, version)])));

describe.for(longTestPodmans("newer"))("on $title", ({ prefix, missing }) => {
  const it = test.skipIf(missing);

  it("every cell of the stopping table holds, for every restart policy", { timeout: 360_000 }, async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    const version = await fleet.podmanVersion();
    const nameOf = ({ name }) => `drover.gw-1.${name}`;
    const [byDrover, byPodman] = stoppers.map((stopper) => cells.filter(({ by }) => by === stopper));
    /** Where podman does not record it, a stop that the policy would not undo reads as an exit. */
    const readsAsExit = ({ by, policy }) => by === "podman" && policy === "no" && !recordsStops(version);
    const table = (state) => Object.fromEntries(cells.map((cell) => [`gw-1/${cell.name}`, state(cell)]));
    const stopped = (cell) => (readsAsExit(cell) ? "failed" : "stopped");

    async function holds(state) {
      await expect.poll(fleet.states).toMatchObject(table(state));
      expect(await fleet.settled()).toEqual(table(state));
      const runs = await fleet.runs();
      expect(table(({ name }) => runs[`gw-1/${name}`].state === "running")).toEqual(
        table((cell) => state(cell) === "running"),
      );
      return table(({ name }) => runs[`gw-1/${name}`].id);
    }

    await fleet.apply(documentOf("1"));
    await Promise.all(byDrover.map(({ name }) => fleet.ok("stop", "gw-1", name)));
    await fleet.podman("stop", ...byPodman.map(nameOf));
    const ids = await holds(stopped);

    await fleet.kill("gw-1");
    await fleet.startAgent("gw-1");
    expect(await holds(stopped), "after an agent restart").toEqual(ids);

    await fleet.reboot("gw-1");
    await holds((cell) => (cell.name === "podman-always" ? "running" : stopped(cell)));

    await fleet.podman("start", ...cells.map(nameOf));
    await expect
      .poll(async () => (await fleet.order("died")).filter((name) => name.startsWith("drover-")).length)
      .toBe(4);
    await holds(({ by }) => (by === "podman" ? "running" : "stopped"));

    await fleet.podman("stop", ...byPodman.map(nameOf));
    await expect.poll(fleet.states).toMatchObject(table(stopped));
    await fleet.apply(documentOf("2"));
    const replaced = await holds((cell) => (readsAsExit(cell) ? "running" : "stopped"));
    expect(Object.keys(ids).filter((key) => replaced[key] === ids[key])).toEqual([]);

    await Promise.all(cells.map(({ name }) => fleet.ok("start", "gw-1", name, "--settle", "0s")));
    expect(await holds(() => "running")).toEqual(replaced);
  });

  it.for(["before", "after"])(
    "an orderly shutdown is no person's stop, if the agent ends %s the containers",
    async (when) => {
      const fleet = await startFleet(["gw-1"], { prefix });
      await fleet.apply(
        deployment("d", {
          a: service({ networks: ["none"] }),
          b: service({ networks: ["none"], restart: "on-failure" }),
        }),
      );
      fleet.shim("systemctl", "echo stopping");
      if (when === "before") await fleet.kill("gw-1", "SIGTERM");
      await fleet.podman("stop", "--all");
      const journal = `${fleet.stateOf("gw-1")}/workloads.json`;
      await expect.poll(() => readFileSync(journal, "utf8")).toContain("shutdown");
      fleet.shim("systemctl", "echo running");
      await fleet.reboot("gw-1");
      await expect.poll(fleet.runs).toMatchObject({ "gw-1/a": { state: "running" }, "gw-1/b": { state: "running" } });
    },
  );
});

describe.for(rebootedPodmans("system"))("on $title", ({ prefix, missing }) => {
  test.skipIf(missing)(
    "after a reboot, what ran starts again in order, and what had ended or was stopped does not",
    async () => {
      const fleet = await startFleet(["gw-1"], { prefix });
      const plain = { networks: ["none"] };
      const spent = probe(fleet, "spent", untilEnd, { ...plain, restart: "on-failure:1" });
      await fleet.apply(
        deployment("d", {
          db: service({ ...plain, healthcheck: { command: ["true"] } }),
          api: service({ ...plain, dependsOn: { db: "healthy", job: "succeeded" }, restart: "on-failure" }),
          app: service({ ...plain, dependsOn: { api: "running" }, restart: "always" }),
          job: script("true", { ...plain, restart: "on-failure" }),
          spent: spent.workload,
          once: service({ ...plain, restart: "no" }),
          quiet: service(plain),
        }),
      );
      await fleet.kill("gw-1");
      await fleet.podman("stop", "drover.gw-1.quiet");
      spent.put("end", "3");
      await expect.poll(async () => [spent.starts(), (await fleet.runs())["gw-1/spent"].state]).toEqual([2, "exited"]);
      await fleet.reboot("gw-1");
      await expect.poll(fleet.states).toEqual({
        "gw-1/db": "running",
        "gw-1/api": "running",
        "gw-1/app": "running",
        "gw-1/job": "succeeded",
        // Before 5.8, podman cannot tell this from a person's stop.
        "gw-1/spent": remembersStops(await fleet.podmanVersion()) ? "failed" : expect.stringMatching(/failed|stopped/),
        "gw-1/once": "failed",
        "gw-1/quiet": "stopped",
      });
      expect(await fleet.order("start")).toEqual(["db", "api", "app"]);
    },
  );

  test.skipIf(missing)("a start and a stop by hand between a boot and the agent's start stand", async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    await fleet.apply(deployment("d", { a: service({ networks: ["none"], restart: "always" }) }));
    await fleet.reboot("gw-1", async () => {
      await fleet.podman("start", "drover.gw-1.a");
      await fleet.podman("stop", "--time=1", "drover.gw-1.a");
    });
    await expect.poll(fleet.states).toEqual({ "gw-1/a": "stopped" });
    expect(await fleet.order("start")).toEqual(["a"]);
  });
});
