import { mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { deployment } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { composeProject } from "./support/compose.ts";
import { script, startFleet } from "./support/fleet.ts";
import { longTestPodmans } from "./support/podman-sandbox.ts";

describe.for(longTestPodmans("system"))("data and devices on $title", ({ prefix, missing }) => {
  test.skipIf(missing)("anonymous volumes and a writable folder keep their data through updates", async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    const project = composeProject(fleet, "p");
    const volumes = ["/anonymous", "./data:/data", "./missing:/missing"];
    const up = (N) =>
      project.up({ a: { image: "test/stateful:1", network_mode: "none", user: "1000", environment: { N }, volumes } });
    project.write({ "data/sub/config": "seed", "data/untouched": "one" });
    await up(1);
    const paths = "/anonymous/f /var/state/f /missing/f /data/sub/new /data/sub/config";
    await project.sh("a", `for f in ${paths}; do echo -n kept >$f; done`);
    const created = await fleet.podman("volume", "ls", "--quiet");
    await up(2);
    expect(await project.sh("a", `cat ${paths}`)).toBe("kept".repeat(5));

    project.write({ "data/sub/config": "edited", "data/untouched": "two" });
    await up(2);
    expect(await project.sh("a", "cd /data; cat sub/config sub/config.drover-old untouched /anonymous/f")).toBe(
      "editedkepttwokept",
    );
    expect(await project.sh("a", "ls /data")).toBe("sub\nuntouched");
    expect((await fleet.podman("volume", "ls", "--quiet")).split("\n").sort()).toEqual(created.split("\n").sort());
  });

  slowTest.skipIf(missing)("a link in a volume cannot make the agent write outside it", async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    const project = composeProject(fleet, "p");
    const services = { a: { network_mode: "none", volumes: ["./data:/data"] } };
    const outside = join(fleet.folder, "outside");
    mkdirSync(outside);
    project.write({ "data/file": "one", "data/sub/file": "one" });
    await project.up(services);
    await project.sh("a", `cd /data; rm -r file sub; ln -s ${outside}/file file; ln -s ${outside} sub`);
    project.write({ "data/file": "two", "data/sub/file": "two" });
    expect((await fleet.drover("apply", ...project.args(services))).exitCode).toBe(1);
    expect(readdirSync(outside)).toEqual([]);
  });

  slowTest.skipIf(missing)("a device is at its link's path, and each start follows the link", async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    const link = join(fleet.folder, "stick");
    const plug = (node) => {
      rmSync(link, { force: true });
      symlinkSync(node, link);
    };
    plug("/dev/zero");
    await fleet.apply(
      deployment("d", {
        a: script("until [ -e /tmp/crash ]; do sleep 0.1; done; rm /tmp/crash; exit 1", {
          devices: [link],
          stopTimeout: "0s",
        }),
      }),
    );
    const minor = () => fleet.podman("exec", "drover.gw-1.a", "stat", "-c", "%T", link).catch(String);
    expect(await minor()).toBe("5");
    plug("/dev/full");
    await fleet.podman("exec", "--detach", "drover.gw-1.a", "touch", "/tmp/crash");
    await expect.poll(minor).toBe("7");

    // Podman's own restart fails while the device is unplugged, which must not be taken for a user's stop.
    rmSync(link);
    await fleet.podman("exec", "--detach", "drover.gw-1.a", "touch", "/tmp/crash");
    await expect.poll(async () => (await fleet.workloads())["gw-1/a"].reason).toMatch(/no such file/i);
    plug("/dev/urandom");
    await expect.poll(minor).toBe("9");

    // Podman allows the nodes above in every container. This one needs the agent's rule.
    const node = join(fleet.folder, "kmsg");
    await execa("mknod", [node, "c", "1", "11"]);
    plug(node);
    const project = composeProject(fleet, "p");
    await project.up({ b: { network_mode: "none", devices: [{ source: link, target: "/dev/radio" }] } });
    expect(await project.sh("b", "exec 3>/dev/radio; stat -c %T /dev/radio")).toBe("b");
  });

  slowTest.skipIf(missing)(
    "a Compose service gets Docker's capabilities and tmpfs, and not the agent's proxy",
    async () => {
      const fleet = await startFleet([], { prefix });
      fleet.env.http_proxy = "http://user:password@127.0.0.1:9";
      await fleet.enroll("gw-1");
      await fleet.startAgent("gw-1");
      const project = composeProject(fleet, "p");
      const none = { network_mode: "none" };
      await project.up({
        root: { ...none, volumes: [{ type: "tmpfs", target: "/small", tmpfs: { size: "1m" } }] },
        user: { ...none, user: "1000", tmpfs: ["/mine:uid=1000,mode=700"] },
        dropped: { ...none, cap_drop: ["NET_RAW"] },
      });
      const effective = async (name) =>
        BigInt(`0x${(await project.sh(name, "grep CapEff /proc/1/status")).split("\t")[1]}`);
      const docker = 0xa80425fbn;
      expect([await effective("root"), await effective("user"), await effective("dropped")]).toEqual([
        docker,
        0n,
        docker - 0x2000n,
      ]);
      expect(await project.sh("root", "ping -c 1 127.0.0.1; df /small; env")).toMatch(
        /1 packets received.*tmpfs +1024 /s,
      );
      expect(await project.sh("root", "env")).not.toContain("password");
      expect((await project.inspect("root")).HostConfig.PidsLimit).toBeLessThanOrEqual(0);
      expect(await project.sh("user", "stat -c '%u %a' /mine")).toBe("1000 700");
    },
  );
});
