import { readFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { execa } from "execa";
import { table } from "../../terminal/table.ts";

type Report = Partial<Record<"numPassedTests" | "numFailedTests" | "numPendingTests", number>> & {
  testResults?: { name: string; startTime: number; endTime: number }[];
};

export type VitestRun = {
  filters: readonly string[];
  env: Record<string, string | undefined>;
  /** A command prefix, such as one that enters a network namespace. */
  prefix: readonly string[];
  scratch: string;
};

function printSummary({ numPassedTests = 0, numFailedTests = 0, numPendingTests = 0, testResults = [] }: Report): void {
  const files = testResults.map(({ name, startTime, endTime }) => ({
    name: relative(".", name),
    ms: endTime - startTime,
  }));
  const slowest = files.sort((a, b) => b.ms - a.ms).slice(0, 10);
  const rows = slowest.map(({ name, ms }) => [name, Math.round(ms / 1000)]);
  if (files.length > 1) console.log(table(["SLOWEST FILES", "SECONDS"], rows).join("\n"));
  console.log(`${numPassedTests} passed, ${numFailedTests} failed, ${numPendingTests} skipped`);
}

/** Runs the tests on the Node that `env.PATH` names first, and prints a summary. Returns true if they pass. */
export async function runVitest({ filters, env, prefix, scratch }: VitestRun): Promise<boolean> {
  const report = join(scratch, "report.json");
  const reporters = ["--reporter=default", "--reporter=json", `--outputFile.json=${report}`];
  const [file = "", ...args] = [...prefix, "node_modules/.bin/vitest", "run", ...reporters, ...filters];
  const { failed } = await execa(file, args, { env, stdio: "inherit", reject: false });
  printSummary(JSON.parse(await readFile(report, "utf8").catch(() => "{}")));
  return !failed;
}
