import { execa } from "execa";
import { expect, test } from "vitest";
import { sabotages } from "../../simulation/sabotage.ts";
import { checks } from "../../simulation/simulation.ts";
import { isAll } from "../support/tiers.ts";

/** In a process of its own, as it takes over the clock. */
const simulate = (...args) =>
  execa(process.execPath, ["--import=tsx", "simulation/main.ts", ...args], { reject: false });

const seeds = isAll ? 500 : 100;

test(`${seeds} seeds keep every promise, and between them meet every fault`, { timeout: 1_200_000 }, async () => {
  const { stdout, exitCode } = await simulate("--seeds", `${seeds}`);
  expect(stdout).toMatch(new RegExp(`^${seeds} seeds, .* 0 failed$`, "m"));
  expect(exitCode).toBe(0);
  expect(stdout.match(/ fault /g)).toHaveLength(10);
  for (const seen of [
    "act restore",
    "act stateLost",
    "act diskFull",
    "checked plans",
    "rests stopped",
    "outcome superseded",
  ])
    expect(stdout).toContain(seen);
});

test.each(Object.entries(sabotages))("the planted bug %s is caught", async (bug, { breaks }) => {
  const { stdout, exitCode } = await simulate("--sabotage", bug, "--bail");
  expect(stdout).toContain(`breaks "${checks[breaks]}"`);
  expect(exitCode).toBe(1);
});

test("a failure replays exactly, without the seeds that ran before it", async () => {
  const failure = /^seed (\d+) breaks .*$/m;
  const [line, seed] = failure.exec((await simulate("--sabotage", "stops", "--from", "3", "--bail")).stdout);
  const replay = async () => (await simulate("--sabotage", "stops", "--seed", seed)).stdout;
  const trace = await replay();
  expect(trace).toContain(line);
  expect(await replay()).toBe(trace);
});
