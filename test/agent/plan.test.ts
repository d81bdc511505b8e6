import fc from "fast-check";
import { expect, test } from "vitest";
import { afterCheck, initialHealth } from "../../device-agent/workloads/health/health.ts";
import { plan } from "../../device-agent/workloads/planner/plan.ts";
import { stopOrderBlocker } from "../../device-agent/workloads/planner/stop-order.ts";
import { checkpoint, container, desired, now, planInput } from "./builders.ts";

const nothing = { container: undefined, checkpoint: undefined };
const changed = { desired: desired({ hash: "h2" }) };
const down = { container: container({ state: "exited" }) };
const failure = (failures, ago) => ({ failures, reason: "no", at: now - ago });
const port = { address: "", first: 80, last: 80, protocol: "tcp" };
const departing = { name: "old", settings: {}, reserved: { name: "old", ports: [port], hash: "x" } };

test.each([
  ["an unchanged container", {}, "running"],
  ["a missing image", { ...nothing, imageReady: false }, "pulling pull"],
  ["a present image", nothing, "starting run"],
  ["new inputs, before the image", { ...changed, imageReady: false }, "pulling pull"],
  ["new inputs, with the image", changed, "stopping remove"],
  ["new inputs and a lock", { ...changed, container: container({ locked: true }) }, "waiting"],
  [
    "a failed pull after a reboot",
    {
      ...changed,
      ...down,
      checkpoint: checkpoint({ phase: "pendingStart" }),
      imageReady: false,
      retries: { pull: failure(1, 0) },
    },
    "retrying later start",
  ],
  ["a recent failure", { ...nothing, retries: { start: failure(3, 3999) } }, "retrying"],
  ["a failure that has been waited out", { ...nothing, retries: { start: failure(3, 4000) } }, "retrying run"],
  [
    "a failure from before the clock was set back",
    { ...nothing, retries: { start: failure(3, -3_600_000) } },
    "retrying run",
  ],
  [
    "a port that a departing container holds",
    { ...nothing, desired: desired({ inputs: { ports: ["80:80"] } }), peers: [departing] },
    "waiting",
  ],
  ["a stopped one's replacement", { ...nothing, checkpoint: { phase: "replacingStopped" } }, "starting create"],
  [
    "a crash loop",
    { container: container({ restartCount: 6 }), checkpoint: checkpoint({ crashes: 6 }) },
    "retrying hold",
  ],
  ["drover stop", { desired: desired({ order: { stopped: true } }) }, "stopping stop"],
  ["a feature of a later release", { desired: desired({ hash: "h2", needs: ["teleport"] }) }, "waiting"],
  ["a value of a later release", { desired: desired({ hash: "h2", settings: { update: "by-magic" } }) }, "waiting"],
  ["a new workload on a draining device", { ...nothing, drain: { retire: false, force: "never" } }, "stopped"],
  ["a deleted workload", { desired: undefined }, "stopping remove"],
  ["a deleted workload that never had a container", { ...nothing, desired: undefined }, ""],
])("%s", (_, fields, expected) => {
  const next = plan(planInput(fields));
  expect([next?.status.state, next?.image, next?.step?.operation.type].filter(Boolean).join(" ")).toBe(expected);
});

test("a run that follows a crash is called running only once it has lasted a second", () => {
  const restarted = {
    container: container({ restartCount: 1 }),
    checkpoint: checkpoint({ crashes: 1, restarts: 1, exit: 9 }),
  };
  const { status, wakeIn } = plan(planInput(restarted));
  expect(status).toMatchObject({ state: "retrying", reason: "exited with code 9", failures: 1, restarts: 1 });
  expect(plan(planInput({ ...restarted, now: now + wakeIn - 1 })).status.state).toBe("retrying");
  expect(plan(planInput({ ...restarted, now: now + wakeIn })).status.state).toBe("running");
});

test("whatever their orders, workloads that go together all stop, each before what it depends on", () => {
  const Workloads = fc.array(
    fc.record({ stopOrder: fc.integer({ min: -2, max: 2 }), needs: fc.array(fc.nat(7), { maxLength: 3 }) }),
    { maxLength: 8 },
  );
  const property = fc.property(Workloads, (workloads) => {
    const peers = workloads.map(({ stopOrder, needs }, i) => {
      const dependsOn = Object.fromEntries(needs.filter((other) => other < i).map((other) => [`w${other}`, "running"]));
      return { name: `w${i}`, alive: true, settings: { stopOrder, dependsOn } };
    });
    while (peers.some(({ alive }) => alive)) {
      const up = peers.filter(({ alive }) => alive);
      const free = up.filter((peer) => !stopOrderBlocker({ ...peer, peers }));
      expect(free).not.toEqual([]);
      for (const { name } of free) expect(up.filter(({ settings }) => name in settings.dependsOn)).toEqual([]);
      free[0].alive = false;
    }
  });
  fc.assert(property, { seed: 2, numRuns: 300 });
});

test("quick first checks do not make a slow starter unhealthy early", () => {
  const check = { command: [], interval: 10_000, retries: 3 };
  let health = initialHealth(false);
  let at = 0;
  for (; health.status === "starting"; at += 1000) health = afterCheck(health, check, "no", at);
  expect([health.status, at - 1000]).toEqual(["unhealthy", 30_000]);
});

test.each([
  ["wait-success", "failed"],
  ["wait-exit", undefined],
])("a drain does not wait in vain for a %s job whose rerun lacks its dependency", (drain, initOnly) => {
  const { status } = plan(
    planInput({
      desired: desired({ inputs: { restart: "no" }, settings: { drain, dependsOn: { db: "running" } } }),
      container: container({ state: "exited", policy: { name: "no" } }),
      checkpoint: checkpoint({ phase: "pendingStart" }),
      drain: { retire: false, force: "never" },
    }),
  );
  expect([status.state, status.drain]).toEqual(["waiting", initOnly]);
});
