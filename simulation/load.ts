import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build, type Plugin } from "esbuild";
import type { runSeed } from "./run-seed.ts";
import type { Sabotage } from "./sabotage.ts";

/** With two shards, the few simulated devices share shards as a real fleet does, and no time is spent on empty ones. */
const fewShards = { file: "functions/store/keys.ts", from: "{ length: 16 }", to: "{ length: 2 }" };

function editPlugin({ file, from, to }: Pick<Sabotage, "file" | "from" | "to">): Plugin {
  return {
    name: file,
    setup(bundler) {
      bundler.onLoad({ filter: new RegExp(`${file}$`) }, async ({ path }) => {
        const source = await readFile(path, "utf8");
        if (!source.includes(from)) throw new Error(`${file} no longer has the text to edit: ${from}`);
        return { contents: source.replace(from, () => to), loader: "ts" };
      });
    },
  };
}

/** Bundles the simulation with the product. A bundle runs faster than a loader, and bundling can plant a bug. */
export async function loadSimulation(sabotage?: Sabotage): Promise<typeof runSeed> {
  const folder = await mkdtemp(join(tmpdir(), "drover-simulation-"));
  const outfile = join(folder, "simulation.mjs");
  try {
    await build({
      entryPoints: [join(import.meta.dirname, "run-seed.ts")],
      outfile,
      bundle: true,
      platform: "node",
      format: "esm",
      // The AWS SDK's ES modules can be tree-shaken, which makes a far smaller bundle.
      mainFields: ["module", "main"],
      banner: {
        js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url), __filename = '';",
      },
      plugins: [fewShards, sabotage ?? []].flat().map(editPlugin),
    });
    return (await import(outfile)).runSeed;
  } finally {
    await rm(folder, { recursive: true });
  }
}
