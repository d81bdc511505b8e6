import { describe, expect } from "vitest";
import { slowTest } from "../support/tiers.ts";
import { startFleet } from "./support/fleet.ts";
import { longTestPodmans } from "./support/podman-sandbox.ts";

/** Compose projects of the kind that people run on gateways, each with the service that keeps data in /data. */
const applications = {
  "dns-filter": "filter",
  "radio-bridge": "bridge",
  "lora-server": "database",
  recorder: "recorder",
  "vpn-client": "downloader",
};

describe.for(longTestPodmans("system"))("on $title", ({ prefix, missing }) => {
  slowTest.skipIf(missing).for(Object.entries(applications))(
    "%s runs, and keeps its data through an update",
    async ([name, service]) => {
      const fleet = await startFleet(["gw-1"], { prefix });
      async function release(version) {
        fleet.env.RELEASE = version;
        const { exitCode, stderr } = await fleet.drover("apply", "-f", `test/e2e/applications/${name}`, "--all");
        expect(exitCode, stderr).toBe(0);
        expect(stderr.match(/^warning/gm)?.length ?? 0).toBeLessThanOrEqual(5);
        return (await fleet.containers())[`gw-1/${name}-${service}`].id;
      }
      const first = await release("1");
      await fleet.podman("exec", first, "sh", "-c", "echo kept >/data/file");
      const second = await release("2");
      expect([second === first, await fleet.podman("exec", second, "cat", "/data/file")]).toEqual([false, "kept"]);
    },
  );
});
