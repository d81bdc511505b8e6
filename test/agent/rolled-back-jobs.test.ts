import { expect, test } from "vitest";
import { withoutWorkload } from "../../device-agent/state/journal.ts";
import { steppedAgent, workload } from "./stepped-agent.ts";

const release = (version, fields = {}) => [
  workload("migrate", { hash: `m${version}`, inputs: { image: `r.test/job:${version}`, restart: "no" }, ...fields }),
  workload("app", { hash: `a${version}`, settings: { dependsOn: { migrate: "succeeded" } } }),
];
const rollback = { rollback: true };

/** Returns a device on which the first release has run. `runs` lists the hash of each run of the job. */
async function migrated() {
  const device = steppedAgent();
  const runs = [];
  device.podman.listeners.add(
    (event, { workload, hash }) => event === "start" && workload === "migrate" && runs.push(hash),
  );
  await device.apply(release(1));
  return { ...device, runs };
}

test.each([
  ["a newer migration", release(2), ["m1", "m2"]],
  ["a release without the job", [], ["m1"]],
])("a rollback from %s does not run the old migration again", async (_, between, expected) => {
  const device = await migrated();
  await device.apply(between);
  await device.restart();
  expect(device.rows()).toHaveLength(between.length);
  device.podman.images.delete("r.test/job:1");
  await device.apply(release(1, rollback));
  const restored = [
    { name: "app", hash: "a1", state: "running" },
    { name: "migrate", hash: "m1", state: "succeeded" },
  ];
  expect(device.rows()).toMatchObject(restored);
  await device.apply(release(1));
  await device.restart();
  expect(device.rows()).toMatchObject(restored);
  expect([device.runs, device.podman.of("migrate"), device.podman.images.has("r.test/job:1")]).toEqual([
    expected,
    [],
    false,
  ]);
});

test("the job does not run if the spec stops marking the rollback while the newer container is still there", async () => {
  const device = await migrated();
  await device.apply(release(2));
  const waiting = { settings: { dependsOn: { absent: "running" } } };
  await device.apply(release(1, { ...rollback, ...waiting }));
  await device.apply(release(1));
  expect([device.row("migrate").state, device.runs]).toEqual(["succeeded", ["m1", "m2"]]);
});

test("drover start runs a job that a rollback skipped", async () => {
  const device = await migrated();
  await device.apply(release(2));
  await device.apply(release(1, rollback));
  await device.apply(release(1, { ...rollback, order: { action: { id: 1, kind: "start" } } }));
  expect([device.row("migrate").state, device.runs]).toEqual(["succeeded", ["m1", "m2", "m1"]]);
});

test("a job runs again if its old inputs are applied as a new change, or if it never succeeded with them", async () => {
  const device = await migrated();
  await device.apply(release(2));
  await device.apply(release(1));
  await device.apply(release(3, rollback));
  expect(device.runs).toEqual(["m1", "m2", "m1", "m3"]);
});

test("marking a rollback changes no container", async () => {
  const device = await migrated();
  const before = structuredClone([...device.podman.containers]);
  await device.apply(release(1).map((one) => ({ ...one, ...rollback })));
  await device.apply(release(1));
  expect([...device.podman.containers]).toEqual(before);
});

test("the journal remembers the last 50 jobs that have left", () => {
  const names = Array.from({ length: 60 }, (_, i) => `job${i}`);
  const depart = (entries, name) => withoutWorkload(entries, name, { succeeded: ["h"] });
  expect(Object.keys(names.reduce(depart, { a: { settings: {} } }))).toEqual(["a", ...names.slice(10)]);
});
