import { expect, test } from "vitest";
import { classifyWorkload } from "../../core/protocol/condition.ts";
import { updateReadiness } from "../../device-agent/updates/progress.ts";
import { reduce } from "../../device-agent/workloads/checkpoint/reduce.ts";
import { plan } from "../../device-agent/workloads/planner/plan.ts";
import { afterInspection, checkpoint, container, now, planInput } from "./builders.ts";

const exited = (fields) => container({ state: "exited", finishedAt: now - 10, exitCode: 1, ...fields });
const policy = (name, limit) => ({ policy: { name, limit } });
const atShutdown = (checkpoint, now) => reduce({ checkpoint }, { type: "ShuttingDown", now }).checkpoint;
const earlierBoot = { boot: "earlier" };

test.each([
  ["a user's stop", checkpoint(), exited({ stoppedByUser: true }), "stopped"],
  ["a restart that podman could not make", checkpoint(), exited(), "pendingStart"],
  ["a job's end", checkpoint(), exited(policy("no")), "completed"],
  ["a clean exit under on-failure", checkpoint(), exited({ exitCode: 0, ...policy("on-failure") }), "completed"],
  ["the last of on-failure:2", checkpoint(), exited({ restartCount: 2, ...policy("on-failure", 2) }), "completed"],
  ["the moment between a crash and its restart", checkpoint(), exited({ state: "dying" }), "running"],
  [
    "the agent's own stop",
    checkpoint({ phase: "stopping", next: "pendingStart" }),
    exited({ stoppedByUser: true }),
    "pendingStart",
  ],
  [
    "the agent's own kill before a backoff",
    checkpoint({ phase: "enteringBackoff" }),
    exited({ stoppedByUser: true }),
    "enteringBackoff",
  ],
  [
    "a user's stop, long after an agent began a backoff and ended",
    checkpoint({ phase: "enteringBackoff", since: now - 9000 }),
    exited({ stoppedByUser: true }),
    "stopped",
  ],
  ["a user's stop during a backoff", checkpoint({ phase: "backoff" }), exited(), "stopped"],
  ["a user's start", checkpoint({ phase: "stopped" }), container({ startedAt: now }), "running"],
  [
    "the replacement of a stopped one",
    { phase: "replacingStopped" },
    container({ state: "created", startedAt: 0 }),
    "stopped",
  ],
  [
    "the replacement of a stopped one, which a full disk kept out of the journal",
    { phase: "removing", container: "the one before", keepStopped: true },
    container({ state: "created", startedAt: 0 }),
    "stopped",
  ],
  ["a shutdown during a create", atShutdown(undefined, now), exited({ stoppedByUser: true }), "pendingStart"],
  [
    "a shutdown during a start",
    atShutdown(checkpoint({ phase: "pendingStart", startedAt: 1 }), now),
    exited({ stoppedByUser: true }),
    "pendingStart",
  ],
  [
    "a stop, then a shutdown",
    atShutdown(checkpoint({ phase: "stopped" }), now),
    exited({ stoppedByUser: true }),
    "stopped",
  ],
  [
    "a user's start just before a shutdown",
    atShutdown(checkpoint({ phase: "stopped", startedAt: 1 }), now),
    exited({ stoppedByUser: true }),
    "pendingStart",
  ],
  [
    "a shutdown during a hand-over",
    atShutdown(checkpoint({ container: "old" }), now),
    exited({ stoppedByUser: true }),
    "pendingStart",
  ],
  ["a power cut, on podman 4", checkpoint(earlierBoot), container({ state: "created" }), "pendingStart"],
  [
    "a power cut, on podman 5",
    checkpoint(earlierBoot),
    container({ state: "exited", ...policy("on-failure") }),
    "pendingStart",
  ],
  [
    "a power cut under restart: no",
    checkpoint(earlierBoot),
    container({ state: "created", ...policy("no") }),
    "completed",
  ],
  [
    "the last of on-failure:2, then a power cut",
    checkpoint({ restartCount: 2, ...earlierBoot }),
    exited(policy("on-failure", 2)),
    "completed",
  ],
  [
    "runs of on-failure:2 that the agent never saw, then a power cut",
    checkpoint({ startedAt: 1, ...earlierBoot }),
    exited(policy("on-failure", 2)),
    "completed",
  ],
  [
    "a power cut between two runs of on-failure:2",
    checkpoint({ restartCount: 1, ...earlierBoot }),
    exited(policy("on-failure", 2)),
    "pendingStart",
  ],
  [
    "a power cut between two runs with no limit",
    checkpoint({ startedAt: 1, ...earlierBoot }),
    exited(policy("on-failure")),
    "pendingStart",
  ],
  [
    "a power cut on podman 5, of a run begun after the clock was set back",
    afterInspection(checkpoint(), container({ finishedAt: now + 9000 }), earlierBoot),
    exited({ finishedAt: now + 9000, exitCode: 0, ...policy("on-failure") }),
    "pendingStart",
  ],
  [
    "a stop after the clock was set back, then a power cut",
    afterInspection(checkpoint(), container(), earlierBoot),
    exited({ finishedAt: 5, stoppedByUser: true }),
    "stopped",
  ],
  [
    "a power cut on podman 5, with the agent's state lost",
    undefined,
    exited({ finishedAt: now - 9000, exitCode: 0, ...policy("on-failure") }),
    "pendingStart",
  ],
  [
    "a very short run that seems to end before it began",
    undefined,
    exited({ finishedAt: now - 300, ...policy("no") }),
    "completed",
  ],
  ["a stop, then a reboot", checkpoint({ phase: "stopped", ...earlierBoot }), exited(), "stopped"],
  [
    "a stop, then a reboot, under always",
    checkpoint({ phase: "stopped", ...earlierBoot }),
    exited(policy("always")),
    "pendingStart",
  ],
  ["a stop by the shutdown", checkpoint({ shuttingDown: true }), exited({ stoppedByUser: true }), "pendingStart"],
  [
    "an unseen restart, a clock set back, a user's stop and a power cut",
    checkpoint({ startedAt: 1, ...earlierBoot }),
    exited({ finishedAt: 5, exitCode: 0, stoppedByUser: true, stopRecorded: true }),
    "stopped",
  ],
  [
    "an unseen restart and a power cut, where a stop is only inferred",
    checkpoint({ startedAt: 1, ...earlierBoot }),
    exited({ finishedAt: 5, exitCode: 0, stoppedByUser: true }),
    "pendingStart",
  ],
  ["a service removed by hand", checkpoint(), undefined, undefined],
  ["an ended job removed by hand", checkpoint({ phase: "completed", exit: 0 }), undefined, "completedAndRemoved"],
  ["a running job removed by force", checkpoint({ phase: "completed", exit: 137 }), undefined, undefined],
])("%s", (_, before, seen, phase) => {
  expect(afterInspection(before, seen)?.phase).toBe(phase);
});

test.each([
  ["in this boot, however late podman noted its start", "boot", { finishedAt: now - 900, exitCode: 0 }, "completed"],
  ["before a reboot, in its second run", "earlier", { finishedAt: now - 900, exitCode: 0 }, "pendingStart"],
  ["before a reboot, after its last run", "earlier", {}, "completed"],
])("a job that is first seen exited, and was made %s", (_, lastBoot, fields, phase) => {
  const seen = exited({ ...fields, ...policy("on-failure", 2) });
  expect(afterInspection(undefined, seen, { lastBoot }).phase).toBe(phase);
});

test.each([
  ["after a shutdown", { shuttingDown: true }, "earlier", { stoppedByUser: true }, "stopped"],
  ["after a power cut, under always", earlierBoot, "earlier", { stoppedByUser: true, ...policy("always") }, "stopped"],
  [
    "after a shutdown, to its end",
    { shuttingDown: true },
    "earlier",
    { exitCode: 0, ...policy("on-failure") },
    "completed",
  ],
  [
    "before a shutdown that led to no new boot",
    { shuttingDown: true },
    "boot",
    { stoppedByUser: true },
    "pendingStart",
  ],
])("a container that ran in this boot without the agent, %s", (_, ending, lastBoot, fields, phase) => {
  const seen = exited({ ...fields, ranThisBoot: true });
  expect(afterInspection(checkpoint({ ...ending, startedAt: 1 }), seen, { lastBoot }).phase).toBe(phase);
});

test("restarts are counted across podman's resets, and a long run ends the loop but not the count", () => {
  const inspections = [
    container({ startedAt: now - 90, restartCount: 4 }),
    container({ startedAt: now - 80, restartCount: 0 }),
    container({ startedAt: now - 70, restartCount: 2 }),
  ];
  const looping = inspections.reduce((before, seen) => afterInspection(before, seen), checkpoint());
  expect(looping).toMatchObject({ crashes: 6, restarts: 6 });
  expect(afterInspection(looping, inspections[2], { now: now + 10_000 })).toMatchObject({ crashes: 0, restarts: 6 });
});

test("a restart whose start was never recorded is not made again, but a stop goes on through a crash", () => {
  const restarting = checkpoint({ phase: "stopping", next: "pendingStart", startedAt: now - 60_000 });
  expect(afterInspection(restarting, container()).phase).toBe("running");
  expect(afterInspection(restarting, container({ restartCount: 1 })).phase).toBe("stopping");
  expect(afterInspection(restarting, container({ state: "stopping" })).phase).toBe("stopping");
  expect(afterInspection({ ...restarting, next: "completed" }, container()).phase).toBe("stopping");
});

test.each([
  ["in a crash loop", { crashes: 2, restarts: 2 }, "Failed"],
  ["in a crash loop, before a reboot", { crashes: 2, restarts: 2, ...earlierBoot }, "Failed"],
  ["after it has recovered from a crash", { restarts: 1 }, "Blocked"],
])("a container that is stopped %s is judged accordingly by its rollout and by confirmWithin", (_, before, type) => {
  const stopped = exited({ stoppedByUser: true });
  const { status, step } = plan(
    planInput({ container: stopped, checkpoint: afterInspection(checkpoint(before), stopped) }),
  );
  expect([status.state, step]).toEqual(["stopped", undefined]);
  expect([classifyWorkload(status, true).type, classifyWorkload(status).type]).toEqual([type, "Blocked"]);
  const changed = { name: "a", previousHash: "h0", hash: "h1", containerHash: "h1", row: status };
  expect(updateReadiness([changed])).toBe(type === "Failed" ? "unready" : "stopped");
});
