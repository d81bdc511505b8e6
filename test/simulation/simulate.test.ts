import { readdirSync, readFileSync } from "node:fs";
import { execa } from "execa";
import { beforeAll, describe, expect, test } from "vitest";
import { incidents } from "../../simulation/actions/incidents.ts";
import { outages } from "../../simulation/actions/outages.ts";
import { releaseKinds } from "../../simulation/actions/releases.ts";
import { sabotages } from "../../simulation/sabotage.ts";
import { checks, maxFaultRates, scenarioOf } from "../../simulation/simulation.ts";
import { isAll } from "../support/tiers.ts";

/** The simulation runs in its own process, because it replaces the global clock and timers. */
const simulate = (...args) =>
  execa(process.execPath, ["--import=tsx", "simulation/main.ts", ...args], { reject: false, stderr: "inherit" });

/** Each exception that is added to the stop oracle lowers this share. */
const minCertainStopsPercent = 70;

const seeds = isAll ? 600 : 45;

const each = (prefix, names, minimum) => Object.fromEntries(names.map((name) => [`${prefix} ${name}`, minimum]));

/** Passing proves little unless every fault was injected often, and the oracles had enough to check. */
const minimumPerSeed = {
  workloads: {
    ...each("fault", Object.keys(maxFaultRates), 0.3),
    "checked operations": 8,
    "checked plans": 8,
    "checked views": 2,
    "manual stops": 0.6,
    "outcome done": 0.8,
    "outcome failed": 0.05,
    "outcome superseded": 0.1,
    // A few dozen seeds are too few to expect each of the rare events.
    ...(isAll && { ...each("action", [...Object.keys(incidents), "restore"], 0.05), "checked effects": 0.15 }),
  },
  timing: {
    "switches in a window": 1,
    "scheduled runs": 8,
    "checked runs": 0.5,
    "outcome scheduled": 0.3,
    "with windows: clockStep": 0.5,
    ...(isAll && {
      ...each("with windows:", ["reboot", "powerCut", "longPowerCut", "longOutage"], 0.3),
      "checked pins": 1,
      "checked waves behind a window": 0.05,
      "switches at once": 0.2,
      "runs on command": 0.2,
    }),
  },
  releases: {
    "checked admissions": 1.5,
    "image rollouts that completed": 0.1,
    "image rollouts that failed": 0.3,
    ...(isAll && {
      ...each("release", Object.keys(releaseKinds), 0.02),
      ...each("outage", Object.keys(outages), 0.1),
      "secret rollouts that completed": 0.1,
      reverts: 0.15,
    }),
  },
};

/** Beside the end-to-end tests, the simulation may get less than a third of a core. */
const timeout = 600_000 + seeds * 5000;

test(`${seeds} seeds keep every promise, and together cover every fault`, { timeout }, async () => {
  const { stdout, exitCode } = await simulate("--seeds", `${seeds}`);
  expect(stdout).toMatch(new RegExp(`^${seeds} seeds, .* 0 failed$`, "m"));
  expect(exitCode).toBe(0);

  const counts = new Map([...stdout.matchAll(/^ +(\d+) {2}(.+)$/gm)].map(([, times, what]) => [what, Number(times)]));
  const scenarios = Array.from({ length: seeds }, (_, index) => scenarioOf(index + 1));
  for (const [scenario, minimums] of Object.entries(minimumPerSeed)) {
    const runs = scenarios.filter((one) => one === scenario).length;
    for (const [what, minimum] of Object.entries(minimums))
      expect(counts.get(what) ?? 0, what).toBeGreaterThanOrEqual(minimum * runs);
  }
  expect(Number(/^(\d+)% of manual stops/m.exec(stdout)?.[1])).toBeGreaterThanOrEqual(minCertainStopsPercent);
});

test("the oracles import nothing from the code that they judge", () => {
  const read = (file) => readFileSync(`simulation/oracles/${file}`, "utf8");
  expect(read("stop-oracle.ts")).not.toContain("device-agent/");
  for (const file of readdirSync("simulation/oracles"))
    expect(read(file), file).not.toMatch(/\/rollouts?[/-]|status\/evidence|device-agent\/updates/);
});

// The rare bugs are planted only by `test:all`, so an edit that outdates one would otherwise go unnoticed until then.
test("every planted bug edits code that still exists", () => {
  const outdated = Object.entries(sabotages).filter(([, { file, from }]) => !readFileSync(file, "utf8").includes(from));
  expect(outdated).toEqual([]);
});

/** It can take dozens of seeds to reveal one of these. */
const rareBugs = [
  "drains",
  "queued",
  "unrecorded",
  "unacknowledged",
  "will",
  "silence",
  "lost",
  "outage",
  "impatient",
  "unplanned",
  "clock",
  "undrained",
  "daylight",
];
const bugs = Object.keys(sabotages).filter((bug) => isAll || !rareBugs.includes(bug));

describe("planted bugs", () => {
  let reports: string[];
  const reportOf = (bug) => reports.find((report) => report.startsWith(`${bug}:`));

  // One process plants them all in turn, so that the bundle is built and warmed up only once.
  beforeAll(async () => {
    const { stdout } = await simulate("--bail", "--seeds", "400", "--sabotage", ...bugs);
    reports = stdout.split(/^Sabotaged with /m);
  }, 1_200_000);

  test.each(bugs)("%s is caught", (bug) => {
    expect(reportOf(bug)).toContain(`breaks "${checks[sabotages[bug].breaks]}"`);
  });

  test("a failure replays exactly, without the seeds that ran before it", async () => {
    const [line, seed] = /^seed (\d+) breaks .*$/m.exec(reportOf("stops"));
    const replay = async () => (await simulate("--sabotage", "stops", "--seed", seed)).stdout;
    const trace = await replay();
    expect(trace).toContain(line);
    expect(await replay()).toBe(trace);
  });
});
