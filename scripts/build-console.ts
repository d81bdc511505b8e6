import { build } from "esbuild";

/** Writes `dist/console`, which is all that `drover ui` serves. */
export async function buildConsole(): Promise<void> {
  await build({
    entryPoints: {
      index: "console/index.html",
      icon: "console/icon.svg",
      main: "console/main.tsx",
      style: "console/styles/all.css",
    },
    outdir: "dist/console",
    loader: { ".html": "copy", ".svg": "copy" },
    bundle: true,
    format: "esm",
    target: "es2023",
    minify: true,
  });
}
