import { expect, test } from "vitest";
import { desired } from "../agent/builders.ts";
import { deployment } from "../support/documents.ts";
import { slowTest } from "../support/tiers.ts";
import { realEngine } from "./support/engine.ts";
import { service, startFleet } from "./support/fleet.ts";
import { podmans } from "./support/podman-sandbox.ts";

slowTest(
  "stalled pulls and a hung podman run are reported, and a deployment from another registry goes ahead",
  async () => {
    const fleet = await startFleet();
    // The shim waits for as long as the test's folder exists.
    fleet.shim(
      "podman",
      `case "$*" in run*drover.gw-1.hung*) while [ -d ${fleet.folder} ]; do sleep 1; done; exit 125;; esac\nexec podman "$@"`,
    );
    await fleet.apply(deployment("first", { a: service() }));
    fleet.registry.hold(/app:[3-6]/);
    const stalled = Object.fromEntries([3, 4, 5, 6].map((tag) => [`w${tag}`, { image: `docker.io/test/app:${tag}` }]));
    await fleet.applyNoWait(deployment("stuck", { ...stalled, hung: service() }));
    await expect.poll(fleet.registry.held).toBe(3);

    await fleet.apply(deployment("healthy", { b: { image: "ghcr.io/test/app:2" } }));
    const codes = async () => Object.values(await fleet.workloads()).map(({ reasonCode }) => reasonCode);
    await expect
      .poll(async () => (await codes()).filter((code) => code === "PullStalled").length)
      .toBeGreaterThanOrEqual(3);
    expect((await fleet.workloads())["gw-1/hung"]).toMatchObject({ state: "starting", reasonCode: "OperationStalled" });

    // A stalled pull was not killed, and finishes when the registry answers.
    fleet.registry.release();
    await expect
      .poll(fleet.states)
      .toMatchObject(Object.fromEntries(Object.keys(stalled).map((name) => [`gw-1/${name}`, "running"])));
    expect(fleet.registry.pulls.filter((image) => /app:[3-6]/.test(image))).toHaveLength(4);
  },
);

for (const { title, prefix, missing } of podmans) {
  test.skipIf(missing)(
    `on ${title}, a check is killed at its timeout, and a failure of podman is none of the check`,
    async () => {
      const { engine, podman } = await realEngine(prefix);
      const { signal } = new AbortController();
      const spec = desired({ inputs: { image: "docker.io/test/app:1", command: ["sleep", "9999"] } });
      await engine.ensureImages(spec, false, signal);
      const [container] = await engine.inspect([await engine.perform("a", { type: "run", spec })]);
      const check = (...command) => engine.check(container, { command }, 500, () => {}, signal);

      const hanging = "trap '' TERM; (sleep 777 &); env -i sleep 777; true";
      expect(await check("sh", "-c", hanging)).toBe("the check did not finish in 0.5 s");
      expect(await podman("exec", container.id, "ps")).not.toContain("sleep 777");
      expect(await check("env", "-i", "sleep", "777")).toBe("the check did not finish in 0.5 s");
      expect(await check("absent")).toBe("the check exited with code 127");
      await podman("stop", "--time=0", container.id);
      await expect(check("true")).rejects.toThrow("podman exec exited");
    },
  );
}
