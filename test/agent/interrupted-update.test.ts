import { expect, test } from "vitest";
import { steppedAgent, workload } from "./stepped-agent.ts";

const version = (hash, image, fields) => workload("a", { hash, inputs: { image }, ...fields });
const missing = (fields) => version("h3", "r.test/missing:3", fields);

/** The first container ignores SIGTERM, so its removal for the update to `h2` takes ten seconds. */
async function interruptWith(newer, override) {
  const device = steppedAgent(override);
  const started = [];
  device.podman.listeners.add((event, { inputs }) => event === "start" && started.push(inputs.image));
  await device.apply([version("h1", "r.test/stubborn:1")]);
  await device.apply([version("h2", "r.test/service:2")]);
  await device.apply(newer);
  await device.pass(20_000);
  return { ...device, started: started.slice(1) };
}

test("an update is finished if the spec that interrupts it has an image that cannot be pulled", async () => {
  const device = await interruptWith([missing()]);
  expect(device.podman.of("a")).toMatchObject([{ state: "running", inputs: { image: "r.test/service:2" } }]);
  expect(device.row()).toMatchObject({ hash: "h3", reasonCode: "ImagePullFailed" });
  await device.pass(600_000);
  expect(device.started).toEqual(["r.test/service:2"]);
});

test("an update is finished during a long download, and is replaced once that has ended", async () => {
  const device = await interruptWith([version("h3", "r.test/service:3")], ({ ensureImages }) => ({
    async ensureImages(spec, ...rest) {
      if (spec.hash === "h3") await new Promise((resolve) => setTimeout(resolve, 60_000));
      return ensureImages(spec, ...rest);
    },
  }));
  expect(device.started).toEqual(["r.test/service:2"]);
  await device.pass(60_000);
  expect(device.podman.of("a")).toMatchObject([{ state: "running", inputs: { image: "r.test/service:3" } }]);
});

test("the newer image is pulled while the old container stops", async () => {
  const pulls = [];
  const device = steppedAgent(({ ensureImages }) => ({
    ensureImages: (spec, ...rest) => pulls.push(spec.hash) && ensureImages(spec, ...rest),
  }));
  for (const next of [version("h1", "r.test/stubborn:1"), version("h2", "r.test/service:2"), missing()])
    await device.apply([next]);
  expect(device.podman.of("a")).toMatchObject([{ inputs: { image: "r.test/stubborn:1" } }]);
  expect(pulls).toEqual(["h1", "h2", "h3"]);
});

test.each([
  ["has its image at once", [version("h3", "r.test/service:3")], ["r.test/service:3"]],
  ["deletes the workload", [], []],
  ["stops the workload", [missing({ order: { stopped: true } })], []],
  ["is a rollback", [missing({ rollback: true })], []],
  ["wants nothing to run during a pull", [missing({ settings: { update: "stop-first" } })], []],
])("an update is dropped if the spec that interrupts it %s", async (_, newer, started) => {
  expect((await interruptWith(newer)).started).toEqual(started);
});
