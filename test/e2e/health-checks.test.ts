import { describe, expect } from "vitest";
import { stringify } from "yaml";
import { deployment } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { composeProject } from "./support/compose.ts";
import { idle, script, startFleet } from "./support/fleet.ts";
import { longTestPodmans } from "./support/podman-sandbox.ts";

const serving = `httpd -h /tmp; ${idle}`;

describe.for(longTestPodmans("system"))("health checks on $title", ({ prefix, missing }) => {
  slowTest.skipIf(missing)(
    "HTTP and TCP checks need nothing in the image, and onUnhealthy: report restarts nothing",
    async () => {
      const fleet = await startFleet(["gw-1"], { prefix, bridge: true });
      const checked = (check) =>
        script(serving, { healthcheck: { ...check, interval: "200ms", retries: 2, onUnhealthy: "report" } });
      await fleet.applyNoWait(
        deployment("d", {
          http: checked({ http: { port: 80, path: "/ready" } }),
          open: checked({ tcp: 80 }),
          closed: checked({ tcp: 81 }),
        }),
      );
      await expect.poll(fleet.workloads).toMatchObject({
        "gw-1/http": { health: "unhealthy", reason: expect.stringContaining("status 404") },
        "gw-1/open": { health: "healthy" },
        "gw-1/closed": { health: "unhealthy", reason: expect.stringContaining("ECONNREFUSED") },
      });
      const before = await fleet.runs();
      await fleet.podman("exec", "drover.gw-1.http", "touch", "/tmp/ready");
      await expect.poll(fleet.workloads).toMatchObject({ "gw-1/http": { health: "healthy", restarts: 0 } });
      expect(await fleet.runs()).toEqual(before);
    },
  );

  slowTest.skipIf(missing)("service_healthy waits for the check that is in the image", async () => {
    const fleet = await startFleet(["gw-1"], { prefix });
    const project = composeProject(fleet, "p");
    const db = { image: "test/stateful:1", network_mode: "none" };
    await project.up(
      { db, app: { network_mode: "none", depends_on: { db: { condition: "service_healthy" } } } },
      {},
      "--no-wait",
    );
    await expect.poll(fleet.workloads).toMatchObject({
      "gw-1/p-db": { health: "starting", reason: expect.stringContaining("exited with code 1") },
      "gw-1/p-app": { state: "waiting" },
    });
    await project.sh("db", "touch /var/state/ready");
    await expect.poll(fleet.states).toMatchObject({ "gw-1/p-app": "running" });
  });

  slowTest.skipIf(missing)("a pod whose liveness probe fails is restarted, without systemd", async () => {
    const fleet = await startFleet([], { prefix, bridge: true });
    fleet.env.http_proxy = "http://user:password@127.0.0.1:9";
    await fleet.enroll("gw-1");
    await fleet.startAgent("gw-1");
    const container = (name, command, probe) => ({
      name,
      image: "docker.io/test/app:1",
      command: ["sh", "-c", command],
      livenessProbe: { ...probe, periodSeconds: 1, timeoutSeconds: 10 },
    });
    const containers = [
      container("web", serving, { tcpSocket: { port: 80 } }),
      container("worker", `touch /tmp/alive; ${idle}`, { exec: { command: ["cat", "/tmp/alive"] } }),
    ];
    await fleet.apply(
      deployment("d", {
        pod: { kube: stringify({ apiVersion: "v1", kind: "Pod", metadata: { name: "p" }, spec: { containers } }) },
      }),
    );
    expect((await fleet.workloads())["gw-1/pod"]).toMatchObject({ health: "healthy", restarts: 0 });
    expect(await fleet.podman("exec", "p-worker", "cat", "/proc/1/environ")).not.toContain("password");
    await fleet.podman("exec", "p-worker", "rm", "/tmp/alive");
    await expect.poll(fleet.workloads).toMatchObject({ "gw-1/pod": { health: "healthy", restarts: 1 } });
  });
});
