import { expect, test } from "vitest";
import { atShutdown, interpret } from "../../device-agent/workloads/checkpoint/observe.ts";
import { checkpoint, container, now } from "./builders.ts";

const exited = (fields) => container({ state: "exited", finishedAt: now - 10, exitCode: 1, ...fields });
const policy = (name, limit) => ({ policy: { name, limit } });
const earlierBoot = { boot: "earlier" };

test.each([
  ["a person's stop", checkpoint(), exited({ stoppedByUser: true }), "stopped"],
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
    "the agent's own kill before a back-off",
    checkpoint({ phase: "enteringBackoff" }),
    exited({ stoppedByUser: true }),
    "enteringBackoff",
  ],
  [
    "a person's stop, long after an agent began a back-off and ended",
    checkpoint({ phase: "enteringBackoff", since: now - 9000 }),
    exited({ stoppedByUser: true }),
    "stopped",
  ],
  ["a person's stop during a back-off", checkpoint({ phase: "backoff" }), exited(), "stopped"],
  ["a person's start", checkpoint({ phase: "stopped" }), container({ startedAt: now }), "running"],
  [
    "the replacement of a stopped one",
    { phase: "replacingStopped" },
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
    "a person's start just before a shutdown",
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
    interpret(checkpoint(), container({ finishedAt: now + 9000 }), { now, boot: "earlier" }),
    exited({ finishedAt: now + 9000, exitCode: 0, ...policy("on-failure") }),
    "pendingStart",
  ],
  [
    "a stop after the clock was set back, then a power cut",
    interpret(checkpoint(), container(), { now, boot: "earlier" }),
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
  ["a stop by the shutdown", checkpoint({ boot: "shutdown" }), exited({ stoppedByUser: true }), "pendingStart"],
  [
    "an unseen restart, a clock set back, a person's stop and a power cut",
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
  expect(interpret(before, seen, { now, boot: "boot" })?.phase).toBe(phase);
});

test.each([
  ["in this boot, however late podman noted its start", "boot", { finishedAt: now - 900, exitCode: 0 }, "completed"],
  ["before a reboot, in its second run", "earlier", { finishedAt: now - 900, exitCode: 0 }, "pendingStart"],
  ["before a reboot, after its last run", "earlier", {}, "completed"],
])("a job that is first seen exited, and was made %s", (_, lastBoot, fields, phase) => {
  const seen = exited({ ...fields, ...policy("on-failure", 2) });
  expect(interpret(undefined, seen, { now, boot: "boot", lastBoot }).phase).toBe(phase);
});

test.each([
  ["after a shutdown", "shutdown", "earlier", { stoppedByUser: true }, "stopped"],
  ["after a power cut, under always", "earlier", "earlier", { stoppedByUser: true, ...policy("always") }, "stopped"],
  ["after a shutdown, to its end", "shutdown", "earlier", { exitCode: 0, ...policy("on-failure") }, "completed"],
  ["before a shutdown that led to no new boot", "shutdown", "boot", { stoppedByUser: true }, "pendingStart"],
])("a container that ran in this boot without the agent, %s", (_, boot, lastBoot, fields, phase) => {
  const seen = exited({ ...fields, ranThisBoot: true });
  expect(interpret(checkpoint({ boot, startedAt: 1 }), seen, { now, boot: "boot", lastBoot }).phase).toBe(phase);
});

test("restarts are counted across podman's resets, and a long run ends the loop but not the count", () => {
  const looks = [
    container({ startedAt: now - 90, restartCount: 4 }),
    container({ startedAt: now - 80, restartCount: 0 }),
    container({ startedAt: now - 70, restartCount: 2 }),
  ];
  const looping = looks.reduce((before, seen) => interpret(before, seen, { now, boot: "boot" }), checkpoint());
  expect(looping).toMatchObject({ crashes: 6, restarts: 6 });
  expect(interpret(looping, looks[2], { now: now + 10_000, boot: "boot" })).toMatchObject({ crashes: 0, restarts: 6 });
});
