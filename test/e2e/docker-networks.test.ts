import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, inject, onTestFinished } from "vitest";
import { slowTest } from "../support/tiers.ts";
import { composeProject } from "./support/compose.ts";
import { idle, startFleet } from "./support/fleet.ts";
import { longTestPodmans, podmanSandbox } from "./support/podman-sandbox.ts";

const web = (text) => ({ command: ["sh", "-c", `echo ${text} >/tmp/index.html; httpd -h /tmp; ${idle}`] });
const fetchFrom = (project, from, address) =>
  project.sh(from, `printf 'GET / HTTP/1.0\\r\\n\\r\\n' | timeout 3 nc ${address} 80 | tail -1`);

/** Sandboxes share a network namespace, so each needs subnets of its own. */
const prefixOf = (n) => `172.${16 + Number(process.env.VITEST_POOL_ID)}.${n}`;
const subnet = (n, options) => ({ ipam: { config: [{ subnet: `${prefixOf(n)}.0/24` }] }, ...options });
const onSubnet = (n, options) => ({ networks: { default: subnet(n, options) } });

describe.for(longTestPodmans("system"))("networks on $title", ({ prefix, missing }) => {
  slowTest.skipIf(missing)("projects are isolated, and a network is rebuilt when its options change", async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    const [one, two] = [composeProject(fleet, "one"), composeProject(fleet, "two")];
    const services = (n) => ({
      db: { ...web("db"), hostname: "store", networks: { default: { ipv4_address: `${prefixOf(n)}.50` } } },
      app: { depends_on: ["db"], extra_hosts: ["h:host-gateway"] },
    });
    await one.up(services(1), onSubnet(1));
    await two.up({ other: {} }, onSubnet(2));
    expect(await fetchFrom(one, "app", `${prefixOf(1)}.50`)).toBe("db");
    expect(await fetchFrom(two, "other", `${prefixOf(1)}.50`)).toBe("");
    expect(await one.sh("app", "cat /etc/hosts")).toMatch(new RegExp(`^${prefixOf(1)}.1\\s+h$`, "m"));

    await two.up({ other: {} }, { networks: { default: { external: true, name: "one_default" } } });
    const guest = await two.inspect("other");
    await one.up(services(3), onSubnet(3, { internal: true }));
    expect(JSON.parse(await fleet.podman("network", "inspect", "one_default"))).toMatchObject([{ internal: true }]);
    expect(await fetchFrom(one, "app", `${prefixOf(3)}.50`)).toBe("db");
    expect(await fetchFrom(two, "other", `${prefixOf(3)}.50`)).toBe("db");
    expect((await two.inspect("other")).State.StartedAt).toBe(guest.State.StartedAt);
    for (const name of ["db", "store"])
      await expect.poll(() => one.sh("app", `nslookup -type=a ${name}.`).catch(String)).toContain(`${prefixOf(3)}.50`);
  });

  slowTest.skipIf(missing)("a service shares another one's network, and follows it when it is replaced", async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    const project = composeProject(fleet, "p");
    const args = (text) =>
      project.args({ vpn: { ...web(text), network_mode: "none" }, app: { network_mode: "service:vpn" } });
    await fleet.ok("apply", ...args("first"), "--settle", "0s");
    expect(await fetchFrom(project, "app", "127.0.0.1")).toBe("first");
    expect(await fleet.asPlanned("apply", ...args("second"))).toEqual([
      "replace gw-1/p-app networkOf.hash",
      "replace gw-1/p-vpn command",
    ]);
    expect(await fetchFrom(project, "app", "127.0.0.1")).toBe("second");

    await fleet.ok("stop", "gw-1", "p-app");
    await fleet.ok("apply", ...args("third"), "--settle", "0s");
    await fleet.ok("start", "gw-1", "p-app", "--settle", "0s");
    expect(await fetchFrom(project, "app", "127.0.0.1")).toBe("third");
    await fleet.ok("delete", "deployment", "p");
    expect(await fleet.containers()).toEqual({});
  });

  slowTest.skipIf(missing)("packets from a fixed source port reach the new container at once", async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    const project = composeProject(fleet, "p");
    const port = 17_000 + Number(process.env.VITEST_POOL_ID);
    const up = (N) => project.up({ a: { environment: { N }, ports: [`${port}:1700/udp`] }, anchor: {} }, onSubnet(4));
    // Nothing listens in the container, so its kernel counts each packet that arrives.
    const arrived = async () =>
      Number((await project.sh("a", "grep Udp: /proc/net/snmp")).split("\n")[1].split(" ")[2]);
    await up(1);
    const sender = createSocket("udp4").bind(0);
    await once(sender, "listening");
    const timer = setInterval(() => sender.send("x", port, `${prefixOf(4)}.1`), 50);
    onTestFinished(() => void sender.close(clearInterval(timer)));
    await expect.poll(arrived).toBeGreaterThan(0);
    await up(2);
    await expect.poll(arrived, { timeout: 15_000 }).toBeGreaterThan(0);
  });

  slowTest.skipIf(missing)("a workload can publish port 53, and names still resolve on every network", async () => {
    const folder = mkdtempSync(join(tmpdir(), "drv-"));
    onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
    const { settings, archive } = inject("machine");
    const { env } = podmanSandbox(folder, settings, 1, { prefix });
    const setUp = `mkdir -p /run/containers && mount -t tmpfs tmpfs /run/containers && ip link set lo up &&
      ip link add lan type bridge && ip address add 192.0.2.1/24 dev lan && ip link set lan up && exec "$@"`;
    const scenario = [process.execPath, "--import=tsx", "test/e2e/support/dns-port-scenario.ts", folder, archive];
    const { stdout } = await execa("unshare", ["--mount", "--net", "sh", "-c", setUp, "sh", ...scenario], { env });
    const { answers, arrived } = JSON.parse(stdout);
    expect(answers).toEqual(
      ["before", "dns", "after"].map((name) => expect.stringMatching(new RegExp(`Name:\\s+${name}`))),
    );
    expect(arrived).toBeGreaterThan(0);
  });
});
