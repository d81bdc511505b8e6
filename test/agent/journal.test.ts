import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { stateDirectory } from "../../device-agent/state/state-directory.ts";
import { folderWith } from "../cli/files.ts";

const run = {
  since: 5,
  container: "c1",
  hash: "h",
  boot: "b1",
  startedAt: 4,
  restartCount: 1,
  crashes: 2,
  restarts: 3,
};

/** A journal as release 0.1.0 writes it. */
const released = {
  format: 1,
  body: {
    a: { memory: { ...run, phase: "due" }, settings: { stopTimeout: 3 }, action: 7, boot: "b1" },
    b: { memory: { ...run, phase: "up", healthyRun: 4, finishedAt: 2, exit: "unhealthy" }, settings: {} },
    c: { memory: { ...run, phase: "halting", next: "holding" }, settings: {} },
    d: { memory: { ...run, phase: "holding" }, settings: {} },
    e: { memory: { ...run, phase: "held" }, settings: {} },
    f: { memory: { ...run, phase: "stopped" }, settings: {} },
    g: { memory: { ...run, phase: "ended", exit: 0 }, settings: {} },
    h: { memory: { phase: "cleared", hash: "h", exit: "removed" }, settings: {} },
    i: { memory: { phase: "removing", container: "c1", keepStopped: true }, settings: {} },
    j: { memory: { phase: "replacing-stopped" }, settings: {} },
    shutdown: { memory: { ...run, phase: "up", boot: "shutdown" }, settings: {}, boot: "b1" },
    empty: { settings: {}, action: 0 },
  },
};

test("a journal of release 0.1.0 is read under the new names, and written back unchanged", async () => {
  const { journal } = stateDirectory(folderWith({ "workloads.json": JSON.stringify(released) }));
  const entries = await journal.read();
  expect(Object.values(entries).map(({ checkpoint }) => checkpoint?.phase)).toEqual([
    ...["pendingStart", "running", "stopping", "enteringBackoff", "backoff", "stopped", "completed"],
    ...["completedAndRemoved", "removing", "replacingStopped", "running", undefined],
  ]);
  expect([entries.c.checkpoint.next, entries.shutdown.checkpoint.shuttingDown]).toEqual(["enteringBackoff", true]);
  await journal.write(entries);
  expect(JSON.parse(readFileSync(journal.path, "utf8"))).toEqual(released);
});
