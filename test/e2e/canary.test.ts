import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { deployment } from "../support/documents.ts";
import { script, startFleet } from "./support/fleet.ts";
import { startTcpProxy } from "./support/tcp-proxy.ts";

const devices = ["gw-1", "gw-2", "gw-3"];

test("a release that cuts the link touches one device, which reverts by itself through a restart and without a registry", async () => {
  const fleet = await startFleet([], { fresh: true });
  const links = join(fleet.folder, "links");
  mkdirSync(links);
  for (const device of devices) {
    await fleet.enroll(device);
    let brokerPort = 0;
    fleet.editIdentity(device, (identity) => {
      brokerPort = identity.broker.port;
      return identity;
    });
    const { port } = await startTcpProxy(brokerPort, () => existsSync(join(links, device)));
    fleet.editIdentity(device, (identity) => ({ ...identity, broker: { ...identity.broker, port } }));
    await fleet.startAgent(device);
  }
  const release = (tag, command, rollout) => {
    const fields = { image: `docker.io/test/app:${tag}`, env: { D: "${{ device.name }}" }, networks: ["none"] };
    const vpn = script(`${command}; trap exit TERM; sleep 999 & wait`, { ...fields, volumes: [`${links}:/links`] });
    return deployment("d", { vpn: { ...vpn, update: "delete-first" } }, { all: true, rollout });
  };
  await fleet.apply(release(1, "rm -f /links/$D"));
  const { "gw-1/vpn": _, ...others } = await fleet.runs();

  const policy = { waves: [1, "100%"], soak: "3s", onFailure: "rollback", confirmWithin: "10s" };
  const applying = fleet.drover("apply", "-f", fleet.file(release(2, "touch /links/$D", policy)));
  await expect.poll(() => existsSync(join(links, "gw-1"))).toBe(true);
  fleet.registry.hold(/./);
  await fleet.kill("gw-1");
  const path = join(fleet.stateOf("gw-1"), "updates.json");
  writeFileSync(path, readFileSync(path, "utf8").replace(/"boot": ?"[^"]+"/, '"boot":"an-earlier-boot"'));
  await fleet.startAgent("gw-1", { until: "reverting d" });

  const { exitCode, stdout, stderr } = await applying;
  expect(exitCode).toBe(1);
  expect(stderr).toContain(
    "gw-1/d: the device reverted to its previous revision, because the control plane did not confirm",
  );
  expect(stdout).toContain("the rollout of d was rolled back; the fleet has recovered");
  expect(await fleet.runs()).toMatchObject(others);
  expect((await fleet.containers())["gw-1/vpn"].inspection.ImageName).toBe("docker.io/test/app:1");
});
