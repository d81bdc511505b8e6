import { randomUUID } from "node:crypto";
// These manifests name fixed host ports, so they share one file, whose tests run one after another.
import { describe, expect, test } from "vitest";
import { deployment } from "../support/documents.ts";
import { corpus, reportedManifest, shared } from "../support/shared.ts";
import { slowTest } from "../support/tiers.ts";
import { startFleet } from "./support/fleet.ts";

const answerOn = (port) =>
  fetch(`http://127.0.0.1:${port}/`, { signal: AbortSignal.timeout(2000) }).then((reply) => reply.text(), String);

const web = (port, env) => ({ image: "docker.io/nginx:latest", ports: [`${port}:80`], env });

describe.skipIf(!shared)("Ankaios manifests, unchanged", () => {
  test("a workload that is deleted during its pull never starts, and leaves nothing", async () => {
    const fleet = await startFleet(["agent_A"], { bridge: true });
    const manifest = fleet.file(reportedManifest("000", "workloads:"));
    fleet.registry.hold(/nginx/);
    const { actions } = await fleet.ok("plan", "-f", manifest);
    expect(actions.map(({ action, workload }) => `${action} ${workload}`)).toEqual([
      "create backend",
      "create frontend",
    ]);
    await fleet.ok("apply", "-f", manifest, "--no-wait");
    await expect.poll(fleet.states).toEqual({ "agent_A/backend": "pulling", "agent_A/frontend": "pulling" });

    const deletion = await fleet.drover("delete", "deployment", "backend");
    expect(deletion.exitCode).toBe(0);
    fleet.registry.release();
    await expect.poll(fleet.states).toEqual({ "agent_A/frontend": "waiting" });
    expect(await fleet.events("type=container")).toEqual([]);
    expect(deletion.stderr + fleet.log.join("")).not.toMatch(/no such file/i);

    await fleet.ok("delete", "-f", manifest);
    expect(await fleet.asPlanned("apply", "-f", manifest)).toHaveLength(2);
    const { "agent_A/backend": backend, "agent_A/frontend": frontend } = await fleet.runs();
    expect(Date.parse(frontend.startedAt)).toBeGreaterThan(Date.parse(backend.startedAt));
    await expect.poll(() => Promise.all([8082, 8083].map(answerOn))).toEqual(["hello\n", "hello\n"]);
  });

  test("an option that podman rejects fails the apply in podman's words", async () => {
    const fleet = await startFleet(["agent_A"]);
    const result = await fleet.drover("apply", "-f", fleet.file(reportedManifest("001", "# invalidworkload.yml")));
    expect(result.stderr).toContain("unknown flag: --invalidoption");
    expect(result.exitCode).toBe(1);
    expect(await fleet.ok("delete", "deployment", "invalidworkload")).toMatchObject({ outcome: "done" });
    expect(await fleet.states()).toEqual({});
  });

  test.each([
    ["v1-main-default.yaml", "sleepy"],
    ["noapi-r0.2.0-default.yaml", "nginx"],
  ])("%s runs on two agents", async (file, service) => {
    const fleet = await startFleet(["agent_A", "agent_B"], { bridge: true });
    expect(await fleet.asPlanned("apply", "-f", corpus("ankaios", file))).toHaveLength(4);
    await expect.poll(fleet.states).toEqual({
      [`agent_A/${service}`]: "running",
      "agent_B/hello1": "succeeded",
      "agent_B/hello2": "succeeded",
      "agent_B/hello3": "succeeded",
    });
    expect(await fleet.ok("get", "workloads", "--device", "agent_A")).toEqual([
      expect.objectContaining({
        workload: service,
        deployment: service,
        reason: "",
        digest: expect.stringMatching(/^sha256:/),
      }),
    ]);
    expect(await fleet.podman("logs", (await fleet.runs())["agent_B/hello1"].id)).toBe("Hello Ankaios");
    if (service === "nginx") await expect.poll(() => answerOn(8081)).toBe("hello\n");
    expect(await fleet.asPlanned("delete", "-f", corpus("ankaios", file))).toHaveLength(4);
  });
});

slowTest("run, delete, run on one name and port, 20 times without waiting, ends with one container", async () => {
  const fleet = await startFleet(["gw-1"], { bridge: true });
  const document = deployment("web", { web: web(8084) });
  const file = fleet.file(document);
  // Through the API, which leaves the agent less time between two changes than a start of the CLI would.
  const client = await fleet.client();
  async function commit(proposal) {
    const heard = fleet.nextLog(/target revision/);
    await client.call("changes", { proposal, id: randomUUID(), after: 0 });
    await heard;
  }
  await fleet.ok("apply", "-f", file, "--settle", "0s");
  for (let round = 0; round < 20; round++) {
    // In every fourth round the container is gone first, so that the next deletion meets its creation.
    await commit({ type: "delete", deployments: ["web"], devices: [] });
    if (round % 4 === 0) await expect.poll(fleet.states).toEqual({});
    const creating = round % 4 === 0 && fleet.nextLog(/web: run/);
    await Promise.all([commit({ type: "apply", documents: [document] }), creating]);
  }
  await fleet.ok("apply", "-f", file);
  expect(JSON.parse(await fleet.podman("ps", "--all", "--format=json"))).toMatchObject([{ State: "running" }]);
  await expect.poll(() => answerOn(8084)).toBe("hello\n");
  expect(fleet.log.join("")).not.toMatch(/no such|in use/i);
});

slowTest("a port passes from one workload to another, also in a swap, without a failure", async () => {
  const fleet = await startFleet(["gw-1"], { bridge: true });
  await fleet.apply(deployment("d", { a: web(8085), b: web(8086) }));
  await fleet.apply(deployment("d", { a: web(8086), b: web(8085) }));
  await fleet.apply(deployment("d", { c: web(8085), b: web(8087) }));
  expect(await fleet.states()).toEqual({ "gw-1/b": "running", "gw-1/c": "running" });
  expect(fleet.log.join("")).not.toMatch(/in use/i);
  await expect.poll(() => answerOn(8085)).toBe("hello\n");
});

slowTest(
  "a port that is taken fails only its workload, which pulls once and starts when the port is free",
  async () => {
    const fleet = await startFleet(["gw-1"], { bridge: true });
    await fleet.podman("run", "-d", "--name=squatter", "-p", "8088:80", "docker.io/test/app:1");
    const result = await fleet.drover("apply", "-f", fleet.file(deployment("d", { a: web(8088), b: web(8089) })));
    expect(result.stderr).toMatch(/gw-1\/a: failed.*8088.*in use/);
    expect(result.exitCode).toBe(1);
    expect(await fleet.states()).toEqual({ "gw-1/a": "retrying", "gw-1/b": "running" });

    await fleet.podman("rm", "--force", "squatter");
    await expect.poll(() => answerOn(8088)).toBe("hello\n");
    expect(fleet.registry.pulls.filter((image) => image.includes("nginx"))).toHaveLength(1);
  },
);
