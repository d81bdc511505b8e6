import { readFileSync } from "node:fs";
import { execa } from "execa";
import { beforeAll, describe, expect, test } from "vitest";
import { incidents } from "../../simulation/actions/incidents.ts";
import { sabotages } from "../../simulation/sabotage.ts";
import { checks, maxFaultRates } from "../../simulation/simulation.ts";
import { isAll } from "../support/tiers.ts";

/** The simulation runs in its own process, because it replaces the global clock and timers. */
const simulate = (...args) =>
  execa(process.execPath, ["--import=tsx", "simulation/main.ts", ...args], { reject: false, stderr: "inherit" });

/** Each exception that is added to the stop oracle lowers this share. */
const minCertainStopsPercent = 70;

const seeds = isAll ? 500 : 100;

test(`${seeds} seeds keep every promise, and together cover every fault`, { timeout: 1_200_000 }, async () => {
  const { stdout, exitCode } = await simulate("--seeds", `${seeds}`);
  expect(stdout).toMatch(new RegExp(`^${seeds} seeds, .* 0 failed$`, "m"));
  expect(exitCode).toBe(0);

  // Passing proves little unless every fault was injected often, and the oracles had enough to check.
  const counts = new Map([...stdout.matchAll(/^ +(\d+) {2}(.+)$/gm)].map(([, times, what]) => [what, Number(times)]));
  const minimumPerSeed = {
    ...Object.fromEntries(Object.keys(maxFaultRates).map((fault) => [`fault ${fault}`, 0.3])),
    ...Object.fromEntries([...Object.keys(incidents), "restore"].map((action) => [`action ${action}`, 0.05])),
    "checked operations": 8,
    "checked plans": 8,
    "manual stops": 0.6,
    "outcome done": 0.8,
    "outcome failed": 0.05,
    "outcome superseded": 0.1,
  };
  for (const [what, minimum] of Object.entries(minimumPerSeed))
    expect(counts.get(what) ?? 0, what).toBeGreaterThanOrEqual(minimum * seeds);
  expect(Number(/^(\d+)% of manual stops/m.exec(stdout)?.[1])).toBeGreaterThanOrEqual(minCertainStopsPercent);
});

test("the stop oracle imports nothing from the agent that it judges", () => {
  expect(readFileSync("simulation/oracles/stop-oracle.ts", "utf8")).not.toContain("device-agent/");
});

describe("planted bugs", () => {
  let reports: string[];

  // One process plants them all in turn, so that the bundle is built and warmed up only once.
  beforeAll(async () => {
    const { stdout } = await simulate("--bail", "--sabotage", ...Object.keys(sabotages));
    reports = stdout.split(/^Sabotaged with /m);
  }, 1_200_000);

  test.each(Object.entries(sabotages))("%s is caught", (bug, { breaks }) => {
    expect(reports.find((report) => report.startsWith(`${bug}:`))).toContain(`breaks "${checks[breaks]}"`);
  });
});

test("a failure replays exactly, without the seeds that ran before it", async () => {
  const failure = /^seed (\d+) breaks .*$/m;
  const [line, seed] = failure.exec((await simulate("--sabotage", "stops", "--from", "3", "--bail")).stdout);
  const replay = async () => (await simulate("--sabotage", "stops", "--seed", seed)).stdout;
  const trace = await replay();
  expect(trace).toContain(line);
  expect(await replay()).toBe(trace);
});
