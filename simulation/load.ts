import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { compileFunction } from "node:vm";
import { build, type Plugin } from "esbuild";
import type { runSeed } from "./run-seed.ts";
import { type Bug, sabotages } from "./sabotage.ts";

type Edit = { file: string; from: string; to: string };

export type LoadedSimulation = {
  runSeed: typeof runSeed;
  /** Activates one of the bundle's bugs, in place of the one before. */
  plant(bug: Bug | undefined): void;
};

/** With two shards, the few simulated devices share shards as a real fleet does, and no time is spent on empty ones. */
const fewShards = { file: "functions/store/keys.ts", from: "{ length: 16 }", to: "{ length: 2 }" };

function toEdit(bug: Bug): Edit {
  const { file, from, to } = sabotages[bug];
  return { file, from, to: `(plantedBug === "${bug}" ? (${to}) : (${from}))` };
}

function applyEdit(source: string, { file, from, to }: Edit): string {
  if (!source.includes(from)) throw new Error(`${file} no longer has the text to edit: ${from}`);
  return source.replace(from, () => to);
}

function editPlugin(edits: readonly Edit[]): Plugin {
  return {
    name: "edits",
    setup(bundler) {
      bundler.onLoad({ filter: new RegExp(`(${edits.map(({ file }) => file).join("|")})$`) }, async ({ path }) => ({
        contents: edits.filter(({ file }) => path.endsWith(file)).reduce(applyEdit, await readFile(path, "utf8")),
        loader: "ts",
      }));
    },
  };
}

/**
 * Bundles the simulation with the product. A bundle runs faster than a loader, and bundling can add bugs. It is compiled
 * directly, because `import` would pass it through the TypeScript loader.
 */
export async function loadSimulation(bugs: readonly Bug[]): Promise<LoadedSimulation> {
  const { outputFiles } = await build({
    entryPoints: [join(import.meta.dirname, "run-seed.ts")],
    write: false,
    bundle: true,
    platform: "node",
    format: "cjs",
    // The AWS SDK's ES modules can be tree-shaken, which makes a far smaller bundle.
    mainFields: ["module", "main"],
    banner: { js: '"use strict"; let plantedBug;' },
    footer: { js: "return { runSeed, plant: (bug) => void (plantedBug = bug) };" },
    plugins: [editPlugin([fewShards, ...bugs.map(toEdit)])],
  });
  const parameters = ["require", "module", "__filename"];
  const run = compileFunction(outputFiles[0]?.text ?? "", parameters, { filename: "simulation-bundle.js" });
  return run(createRequire(import.meta.url), {}, "");
}
