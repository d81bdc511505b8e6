import { Command, Option } from "commander";
import { wholeNumber } from "../cli/program/options.ts";
import { compareText } from "../core/util/records.ts";
import { plural } from "../core/util/text.ts";
import { loadSimulation } from "./load.ts";
import type { SeedResult } from "./run-seed.ts";
import { type Bug, sabotages } from "./sabotage.ts";
import { checks, manualStopCounters, type ScenarioName, scenarioNames, scenarioOf } from "./simulation.ts";

type Options = { scenario?: ScenarioName; seeds: number; from: number; seed?: number; bail?: true; sabotage?: Bug[] };

const options = new Command("npm run simulate --")
  .description("Runs the control plane and a few agents through faults, on a virtual clock")
  .option("--seeds <n>", "how many runs", wholeNumber(1, 1e9), 200)
  .option("--from <seed>", "the first run's seed", wholeNumber(0, 1e9), 1)
  .option("--seed <seed>", "replay one run, and print its trace", wholeNumber(0, 1e9))
  .addOption(new Option("--scenario <name>", "run only the seeds of this scenario").choices(scenarioNames))
  .option("--bail", "stop at the first failure; with --sabotage, at the first failure of the expected check")
  .addOption(new Option("--sabotage <bugs...>", "plant each of these bugs in turn").choices(Object.keys(sabotages)))
  .parse()
  .opts<Options>();

const { runSeed, plant } = await loadSimulation(options.sabotage ?? []);

function listSeeds(scenario: ScenarioName | undefined): number[] {
  if (options.seed !== undefined) return [options.seed];
  const seeds: number[] = [];
  for (let seed = options.from; seeds.length < options.seeds; seed++)
    if (!scenario || scenarioOf(seed) === scenario) seeds.push(seed);
  return seeds;
}

async function runSeeds(bug: Bug | undefined): Promise<SeedResult[]> {
  const results: SeedResult[] = [];
  if (bug) console.log(`Sabotaged with ${bug}: ${sabotages[bug].what}`);
  plant(bug);
  for (const seed of listSeeds(options.scenario ?? (bug && sabotages[bug].scenario))) {
    const lines = options.seed === undefined ? undefined : [];
    const result = await runSeed(seed, lines);
    if (lines) console.log(lines.join("\n"));
    results.push(result);
    if (!result.failure) continue;
    const { check, at, message } = result.failure;
    console.log(`seed ${seed} breaks "${checks[check]}" at ${at / 1000} s: ${message}`);
    console.log(`  replay it with: npm run simulate -- --seed ${seed}${bug ? ` --sabotage ${bug}` : ""}`);
    if (options.bail && (!bug || check === sabotages[bug].breaks)) break;
  }
  return results;
}

function printCounts(results: readonly SeedResult[]): void {
  const totals = new Map<string, number>();
  for (const { counts } of results)
    for (const [what, times] of counts) totals.set(what, (totals.get(what) ?? 0) + times);
  for (const [what, times] of [...totals].sort(([a], [b]) => compareText(a, b)))
    console.log(`${String(times).padStart(10)}  ${what}`);
  const [stops = 0, uncertain = 0] = [totals.get(manualStopCounters.all), totals.get(manualStopCounters.uncertain)];
  if (stops > 0)
    console.log(`${Math.floor(100 * (1 - uncertain / stops))}% of manual stops were judged with certainty`);
}

for (const bug of options.sabotage ?? [undefined]) {
  const results = await runSeeds(bug);
  if (!bug) printCounts(results);
  const hours = results.reduce((sum, { virtualMs }) => sum + virtualMs, 0) / 3_600_000;
  const failures = results.filter(({ failure }) => failure).length;
  console.log(`${plural(results.length, "seed")}, ${hours.toFixed(1)} virtual hours, ${failures} failed`);
  if (failures > 0) process.exitCode = 1;
}
