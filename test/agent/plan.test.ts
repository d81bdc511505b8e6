import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeReport } from "../../core/protocol/encode.ts";
import { limits } from "../../core/util/limits.ts";
import { afterCheck, initialHealth } from "../../device-agent/workloads/health/health.ts";
import { plan } from "../../device-agent/workloads/planner/plan.ts";
import { crashLoopStatus, waitingStatus } from "../../device-agent/workloads/planner/statuses.ts";
import { findStopOrderBlocker, toDeviceSnapshot } from "../../device-agent/workloads/planner/stop-order.ts";
import { checkpoint, container, desired, now, peer, planInput } from "./builders.ts";

const nothing = { container: undefined, checkpoint: undefined };
const changed = { desired: desired({ hash: "h2" }) };
const down = { container: container({ state: "exited" }) };
const failure = (failures, ago) => ({ failures, reason: "OperationFailed", message: "no", at: now - ago });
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
    "a recent failure and a clock that was set back",
    { ...nothing, now: 0, retries: { start: failure(3, 1) } },
    "retrying",
  ],
  [
    "an old failure and a clock that was set back",
    { ...nothing, now: 0, retries: { start: failure(3, 4000) } },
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
    "retrying initOnly",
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
      const free = up.filter((peer) => !findStopOrderBlocker({ ...peer, peers }));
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
])("a drain does not wait in vain for a %s job whose rerun lacks its dependency", (drain, expected) => {
  const { status } = plan(
    planInput({
      desired: desired({ inputs: { restart: "no" }, settings: { drain, dependsOn: { db: "running" } } }),
      container: container({ state: "exited", policy: { name: "no" } }),
      checkpoint: checkpoint({ phase: "pendingStart" }),
      drain: { retire: false, force: "never" },
    }),
  );
  expect([status.state, status.drain]).toEqual(["waiting", expected]);
});

const replaced = (name, fields = {}) => desired({ name, hash: "h2", deployment: name, ...fields });
const portOwner = (fields) => peer("owner", { desired: replaced("owner"), reserved: departing.reserved, ...fields });

test.each([
  ["nothing", {}, {}, [], "stopping"],
  ["its image", {}, { awaitsImage: true }, [], "pulling"],
  [
    "a sibling's image",
    {},
    {},
    [peer("b", { desired: replaced("b", { deployment: "a" }), awaitsImage: true })],
    "WaitingForImage",
  ],
  ["a dependency", { settings: { dependsOn: { b: "succeeded" } } }, {}, [peer("b")], "WaitingForDependency"],
  ["a port", { inputs: { ports: ["80:80"] } }, {}, [portOwner({ locked: true })], "WaitingForPort"],
  ["a port whose owner can go too", { inputs: { ports: ["80:80"] } }, {}, [portOwner()], "stopping"],
  ["its lock", {}, { locked: true }, [], "WaitingForLock"],
  ["a lock that is overridden", { order: { forced: true } }, { locked: true }, [], "stopping"],
])("a workload and its peers agree on whether it stops when it waits for %s", (_, spec, state, others, expected) => {
  const own = peer("a", { desired: replaced("a", spec), ...state });
  const peers = [own, ...others];
  const { status } = plan(
    planInput({
      desired: own.desired,
      container: container({ locked: own.locked }),
      imageReady: !own.awaitsImage,
      peers,
    }),
  );
  expect(status.reasonCode ?? status.state).toBe(expected);
  expect(toDeviceSnapshot({ peers }).isStopping("a")).toBe(expected === "stopping");
});

test.each([
  [{ phase: "completed", exit: 3 }, {}, { state: "failed", reasonCode: "Error", exitReason: undefined }],
  [{ phase: "completed", exit: 137 }, { outOfMemory: true }, { state: "failed", reasonCode: "OOMKilled" }],
  [{ phase: "completed", exit: "reboot" }, {}, { state: "failed", reasonCode: "Error", exitReason: "Reboot" }],
  [{ phase: "backoff", exit: 1, crashes: 9 }, {}, { state: "retrying", reasonCode: "CrashLoopBackOff" }],
  [
    { phase: "backoff", exit: "unhealthy", crashes: 9 },
    {},
    { reasonCode: "Unhealthy", exitReason: "HealthCheckFailed", exit: "failed its health check" },
  ],
])("the status of %j has codes", (known, seen, expected) => {
  const { status } = plan(
    planInput({ checkpoint: checkpoint(known), container: container({ state: "exited", ...seen }) }),
  );
  expect({ exitReason: undefined, ...status }).toMatchObject(expected);
});

test("a report of 200 old and 200 new workloads fits one message with its codes", () => {
  const [hash, digest] = ["h".repeat(32), `sha256:${"0".repeat(64)}`];
  const failing = crashLoopStatus(container({ hash, digest }), checkpoint({ exit: "unhealthy", crashes: 99 }));
  const waiting = waitingStatus(hash, { reason: "WaitingForStopOrder", message: "x".repeat(100) });
  const workloads = Array.from({ length: 400 }, (_, i) => ({
    name: `${i}`.padEnd(63, "x"),
    ...(i % 2 ? failing : waiting),
  }));
  expect(Buffer.byteLength(encodeReport({ workloads }))).toBeLessThanOrEqual(limits.messageBytes);
});
