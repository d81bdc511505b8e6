import { chmod, readFile, rm, writeFile } from "node:fs/promises";
import { type BuildOptions, build } from "esbuild";
import ts from "typescript";
import { bundleFunctions } from "../infra/bundle.ts";
import { buildConsole } from "./build-console.ts";

const common: BuildOptions = {
  bundle: true,
  platform: "node",
  target: "node20",
  format: "esm",
  outdir: "dist",
  minifyWhitespace: true,
  minifySyntax: true,
  // The CommonJS packages in the bundle expect `require` and `__filename`.
  banner: {
    js: '#!/usr/bin/env node\nimport { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url), __filename = import.meta.filename;',
  },
};

await rm("dist", { recursive: true, force: true });
await Promise.all([
  // In chunks, so that a command loads only what it uses. Dynalite has a native part, and stays outside.
  build({
    ...common,
    entryPoints: { drover: "cli/main.ts" },
    splitting: true,
    chunkNames: "chunks/[name]-[hash]",
    external: ["dynalite"],
  }),
  // One file, to be copied to a gateway.
  build({ ...common, entryPoints: { "drover-agent": "device-agent/main.ts" } }),
  // The construct uses the CDK of the app that it is in.
  build({
    ...common,
    entryPoints: { construct: "infra/drover.ts" },

    external: ["aws-cdk-lib", "constructs"],
  }),
  bundleFunctions(),
  buildConsole(),
]);

// Its public types name nothing of Drover's own, so this one file has them all.
const { outputText } = ts.transpileDeclaration(await readFile("infra/drover.ts", "utf8"), {});
await writeFile("dist/construct.d.ts", outputText);
await Promise.all(["dist/drover.js", "dist/drover-agent.js"].map((program) => chmod(program, 0o755)));
