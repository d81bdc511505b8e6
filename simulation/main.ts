import { Command, Option } from "commander";
import { wholeNumber } from "../cli/program/options.ts";
import { compareText } from "../core/util/records.ts";
import { plural } from "../core/util/text.ts";
import { loadSimulation } from "./load.ts";
import { sabotages } from "./sabotage.ts";
import { checks, manualStopCounters } from "./simulation.ts";

type Options = { seeds: number; from: number; seed?: number; bail?: true; sabotage?: keyof typeof sabotages };

const options = new Command("npm run simulate --")
  .description("Runs the control plane and a few agents through faults, on a virtual clock")
  .option("--seeds <n>", "how many runs", wholeNumber(1, 1e9), 200)
  .option("--from <seed>", "the first run's seed", wholeNumber(0, 1e9), 1)
  .option("--seed <seed>", "replay one run, and print its trace", wholeNumber(0, 1e9))
  .option("--bail", "stop at the first failure; with --sabotage, at the first failure of the expected check")
  .addOption(new Option("--sabotage <bug>", "plant a bug that the checks must find").choices(Object.keys(sabotages)))
  .parse()
  .opts<Options>();

const sabotage = options.sabotage && sabotages[options.sabotage];
if (sabotage) console.log(`Sabotaged: ${sabotage.what}`);
const runSeed = await loadSimulation(sabotage);
const [first, count] = options.seed === undefined ? [options.from, options.seeds] : [options.seed, 1];
const totals = new Map<string, number>();
let [runs, failures, virtualMs] = [0, 0, 0];
for (let seed = first; seed < first + count; seed++) {
  const lines = options.seed === undefined ? undefined : [];
  const result = await runSeed(seed, lines);
  if (lines) console.log(lines.join("\n"));
  runs++;
  virtualMs += result.virtualMs;
  for (const [what, times] of result.counts) totals.set(what, (totals.get(what) ?? 0) + times);
  if (!result.failure) continue;
  failures++;
  const { check, at, message } = result.failure;
  console.log(`seed ${seed} breaks "${checks[check]}" at ${at / 1000} s: ${message}`);
  console.log(
    `  replay it with: npm run simulate -- --seed ${seed}${sabotage ? ` --sabotage ${options.sabotage}` : ""}`,
  );
  if (options.bail && (!sabotage || check === sabotage.breaks)) break;
}

for (const [what, times] of [...totals].sort(([a], [b]) => compareText(a, b)))
  console.log(`${String(times).padStart(10)}  ${what}`);
const [stops = 0, uncertain = 0] = [totals.get(manualStopCounters.all), totals.get(manualStopCounters.uncertain)];
if (stops > 0) console.log(`${Math.floor(100 * (1 - uncertain / stops))}% of manual stops were judged with certainty`);
console.log(`${plural(runs, "seed")}, ${(virtualMs / 3_600_000).toFixed(1)} virtual hours, ${failures} failed`);
process.exitCode = failures > 0 ? 1 : 0;
