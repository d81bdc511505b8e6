import { expect, test } from "vitest";
import { atShutdown, interpret } from "../../device-agent/planner/interpret.ts";
import { container, memory, now } from "./builders.ts";

const exited = (fields) => container({ state: "exited", finishedAt: now - 10, exitCode: 1, ...fields });
const policy = (name, limit) => ({ policy: { name, limit } });
const earlierBoot = { boot: "earlier" };

test.each([
  ["a person's stop", memory(), exited({ stoppedByUser: true }), "stopped"],
  ["a restart that podman could not make", memory(), exited(), "due"],
  ["a job's end", memory(), exited(policy("no")), "ended"],
  ["a clean exit under on-failure", memory(), exited({ exitCode: 0, ...policy("on-failure") }), "ended"],
  ["the last of on-failure:2", memory(), exited({ restartCount: 2, ...policy("on-failure", 2) }), "ended"],
  ["the moment between a crash and its restart", memory(), exited({ state: "dying" }), "up"],
  ["the agent's own stop", memory({ phase: "halting", next: "due" }), exited({ stoppedByUser: true }), "due"],
  ["the agent's own kill before a back-off", memory({ phase: "holding" }), exited({ stoppedByUser: true }), "holding"],
  [
    "a person's stop, long after an agent began a back-off and ended",
    memory({ phase: "holding", since: now - 9000 }),
    exited({ stoppedByUser: true }),
    "stopped",
  ],
  ["a person's stop during a back-off", memory({ phase: "held" }), exited(), "stopped"],
  ["a person's start", memory({ phase: "stopped" }), container({ startedAt: now }), "up"],
  [
    "the replacement of a stopped one",
    { phase: "replacing-stopped" },
    container({ state: "created", startedAt: 0 }),
    "stopped",
  ],
  ["a shutdown during a create", atShutdown(undefined, now), exited({ stoppedByUser: true }), "due"],
  [
    "a shutdown during a start",
    atShutdown(memory({ phase: "due", startedAt: 1 }), now),
    exited({ stoppedByUser: true }),
    "due",
  ],
  [
    "a stop, then a shutdown",
    atShutdown(memory({ phase: "stopped" }), now),
    exited({ stoppedByUser: true }),
    "stopped",
  ],
  [
    "a person's start just before a shutdown",
    atShutdown(memory({ phase: "stopped", startedAt: 1 }), now),
    exited({ stoppedByUser: true }),
    "due",
  ],
  [
    "a shutdown during a hand-over",
    atShutdown(memory({ container: "old" }), now),
    exited({ stoppedByUser: true }),
    "due",
  ],
  ["a power cut, on podman 4", memory(earlierBoot), container({ state: "created" }), "due"],
  ["a power cut, on podman 5", memory(earlierBoot), container({ state: "exited", ...policy("on-failure") }), "due"],
  ["a power cut under restart: no", memory(earlierBoot), container({ state: "created", ...policy("no") }), "ended"],
  [
    "the last of on-failure:2, then a power cut",
    memory({ restartCount: 2, ...earlierBoot }),
    exited(policy("on-failure", 2)),
    "ended",
  ],
  [
    "runs of on-failure:2 that the agent never saw, then a power cut",
    memory({ startedAt: 1, ...earlierBoot }),
    exited(policy("on-failure", 2)),
    "ended",
  ],
  [
    "a power cut between two runs of on-failure:2",
    memory({ restartCount: 1, ...earlierBoot }),
    exited(policy("on-failure", 2)),
    "due",
  ],
  [
    "a power cut between two runs with no limit",
    memory({ startedAt: 1, ...earlierBoot }),
    exited(policy("on-failure")),
    "due",
  ],
  [
    "a power cut on podman 5, of a run begun after the clock was set back",
    interpret(memory(), container({ finishedAt: now + 9000 }), { now, boot: "earlier" }),
    exited({ finishedAt: now + 9000, exitCode: 0, ...policy("on-failure") }),
    "due",
  ],
  [
    "a stop after the clock was set back, then a power cut",
    interpret(memory(), container(), { now, boot: "earlier" }),
    exited({ finishedAt: 5, stoppedByUser: true }),
    "stopped",
  ],
  [
    "a power cut on podman 5, with the agent's state lost",
    undefined,
    exited({ finishedAt: now - 9000, exitCode: 0, ...policy("on-failure") }),
    "due",
  ],
  [
    "a very short run that seems to end before it began",
    undefined,
    exited({ finishedAt: now - 300, ...policy("no") }),
    "ended",
  ],
  ["a stop, then a reboot", memory({ phase: "stopped", ...earlierBoot }), exited(), "stopped"],
  [
    "a stop, then a reboot, under always",
    memory({ phase: "stopped", ...earlierBoot }),
    exited(policy("always")),
    "due",
  ],
  ["a stop by the shutdown", memory({ boot: "shutdown" }), exited({ stoppedByUser: true }), "due"],
  [
    "an unseen restart, a clock set back, a person's stop and a power cut",
    memory({ startedAt: 1, ...earlierBoot }),
    exited({ finishedAt: 5, exitCode: 0, stoppedByUser: true, stopRecorded: true }),
    "stopped",
  ],
  [
    "an unseen restart and a power cut, where a stop is only inferred",
    memory({ startedAt: 1, ...earlierBoot }),
    exited({ finishedAt: 5, exitCode: 0, stoppedByUser: true }),
    "due",
  ],
  ["a service removed by hand", memory(), undefined, undefined],
  ["an ended job removed by hand", memory({ phase: "ended", exit: 0 }), undefined, "cleared"],
  ["a running job removed by force", memory({ phase: "ended", exit: 137 }), undefined, undefined],
])("%s", (_, before, seen, phase) => {
  expect(interpret(before, seen, { now, boot: "boot" })?.phase).toBe(phase);
});

test.each([
  ["in this boot, however late podman noted its start", "boot", { finishedAt: now - 900, exitCode: 0 }, "ended"],
  ["before a reboot, in its second run", "earlier", { finishedAt: now - 900, exitCode: 0 }, "due"],
  ["before a reboot, after its last run", "earlier", {}, "ended"],
])("a job that is first seen exited, and was made %s", (_, lastBoot, fields, phase) => {
  const seen = exited({ ...fields, ...policy("on-failure", 2) });
  expect(interpret(undefined, seen, { now, boot: "boot", lastBoot }).phase).toBe(phase);
});

test.each([
  ["after a shutdown", "shutdown", "earlier", { stoppedByUser: true }, "stopped"],
  ["after a power cut, under always", "earlier", "earlier", { stoppedByUser: true, ...policy("always") }, "stopped"],
  ["after a shutdown, to its end", "shutdown", "earlier", { exitCode: 0, ...policy("on-failure") }, "ended"],
  ["before a shutdown that led to no new boot", "shutdown", "boot", { stoppedByUser: true }, "due"],
])("a container that ran in this boot without the agent, %s", (_, boot, lastBoot, fields, phase) => {
  const seen = exited({ ...fields, ranThisBoot: true });
  expect(interpret(memory({ boot, startedAt: 1 }), seen, { now, boot: "boot", lastBoot }).phase).toBe(phase);
});

test("restarts are counted across podman's resets, and a long run ends the loop but not the count", () => {
  const looks = [
    container({ startedAt: now - 90, restartCount: 4 }),
    container({ startedAt: now - 80, restartCount: 0 }),
    container({ startedAt: now - 70, restartCount: 2 }),
  ];
  const looping = looks.reduce((before, seen) => interpret(before, seen, { now, boot: "boot" }), memory());
  expect(looping).toMatchObject({ crashes: 6, restarts: 6 });
  expect(interpret(looping, looks[2], { now: now + 10_000, boot: "boot" })).toMatchObject({ crashes: 0, restarts: 6 });
});
