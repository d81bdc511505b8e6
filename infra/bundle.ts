import { fileURLToPath } from "node:url";
import { build } from "esbuild";

export const handlers = ["api", "enroll", "reconcile", "ingest", "sweep"] as const;

/** Writes each handler to `dist/functions/NAME/index.mjs`, where the construct finds it. */
export async function bundleFunctions(): Promise<void> {
  await build({
    absWorkingDir: fileURLToPath(new URL("..", import.meta.url)),
    entryPoints: Object.fromEntries(handlers.map((name) => [`${name}/index`, `functions/handlers/${name}.ts`])),
    outdir: "dist/functions",
    outExtension: { ".js": ".mjs" },
    // With the AWS SDK, as the runtime's own is of no fixed version.
    bundle: true,
    platform: "node",
    target: "node20",
    format: "esm",
    mainFields: ["module", "main"],
    minifyWhitespace: true,
    banner: {
      js: 'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);',
    },
  });
}
