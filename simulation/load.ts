import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build, type Plugin } from "esbuild";
import type { runSeed } from "./run-seed.ts";
import type { Sabotage } from "./sabotage.ts";

/** So that a few devices share shards, as many do, and no time goes into empty ones. */
const fewShards = { file: "functions/store/keys.ts", from: "{ length: 16 }", to: "{ length: 2 }" };

function editing({ file, from, to }: Pick<Sabotage, "file" | "from" | "to">): Plugin {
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

/** Bundles the simulation with the product. That runs faster than through a loader, and a bug can be planted on the way. */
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
      plugins: [fewShards, sabotage ?? []].flat().map(editing),
    });
    return (await import(outfile)).runSeed;
  } finally {
    await rm(folder, { recursive: true });
  }
}
