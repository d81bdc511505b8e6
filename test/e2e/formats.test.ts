import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { runProgram } from "../support/cli.ts";
import { corpus, shared } from "../support/shared.ts";
import { slowTest } from "../support/tiers.ts";
import { startFleet } from "./support/fleet.ts";

test.skipIf(!shared)("Horizon's helloworld lands only on a matching device, and Compose's services meet", async () => {
  const fleet = await startFleet(["gw-1", "gw-2"], { bridge: true });
  const image = `docker.io/openhorizon/ibm.helloworld_${process.arch === "x64" ? "amd64" : process.arch}:1.0.0`;
  await fleet.podman("tag", await fleet.podman("pull", "--quiet", "docker.io/test/app:1"), image);
  Object.assign(fleet.env, {
    HZN_ORG_ID: "IBM",
    SERVICE_NAME: "ibm.helloworld",
    SERVICE_VERSION: "1.0.0",
    DOCKER_IMAGE_BASE: "openhorizon/ibm.helloworld",
  });
  for (const args of [
    ["-f", corpus("horizon", "helloworld"), "--device", "gw-1"],
    ["-f", corpus("compose", "wordpress-mysql.yml"), "--name", "blog", "--device", "gw-2"],
  ]) {
    await fleet.ok("apply", ...args, "--settle", "0s");
    const { stdout } = await runProgram("drover", ["convert", ...args], { env: fleet.env });
    expect(await fleet.ok("plan", "-f", fleet.file(stdout))).toMatchObject({ actions: [] });
  }

  const containers = await fleet.containers();
  expect(Object.keys(containers).sort()).toEqual(["gw-1/ibm-helloworld", "gw-2/blog-db", "gw-2/blog-wordpress"]);
  expect(containers["gw-1/ibm-helloworld"].inspection.Config.Env).toContain("HW_WHO=from the EDGE!");
  const address = containers["gw-2/blog-db"].inspection.NetworkSettings.Networks.blog_default.IPAddress;
  const lookUp = () => fleet.podman("exec", "drover.gw-2.blog-wordpress", "nslookup", "-type=a", "db.").catch(String);
  await expect.poll(lookUp).toContain(address);
});

slowTest(
  "as in Docker, a host folder is made and a dependency may have ended; a drain rule restarts nothing",
  async () => {
    const fleet = await startFleet();
    const folder = join(fleet.folder, "not/there");
    const once = {
      image: "test/app:1",
      command: ["touch", "/n/made"],
      volumes: [`${folder}:/n`],
      network_mode: "none",
    };
    const later = { image: "test/app:1", depends_on: ["once"], labels: { app: "db" }, network_mode: "none" };
    const apply = (services) => fleet.ok("apply", "-f", fleet.file({ services }), "--name=p", "--all", "--settle=0s");
    await apply({ once });
    await expect.poll(fleet.states).toEqual({ "gw-1/p-once": "succeeded" });
    expect(existsSync(join(folder, "made"))).toBe(true);
    await apply({ once, later });

    const spec = { drain: { behavior: "Skip" }, pods: [{ selector: { matchLabels: { app: "db" } } }] };
    const rule = fleet.file(stringify({ kind: "MachineDrainRule", metadata: { name: "keep-db" }, spec }));
    expect(await fleet.asPlanned("apply", "-f", rule)).toEqual(["update gw-1/p-later drain"]);
    await fleet.ok("drain", "gw-1");
    expect(await fleet.states()).toMatchObject({ "gw-1/p-later": "running" });
    await fleet.ok("delete", "drainrule", "keep-db");
    await expect.poll(fleet.states).toMatchObject({ "gw-1/p-later": "stopped" });
  },
);
