import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** Other projects' files and reports, which are not ours to ship. Tests that need them are skipped without. */
export const shared = process.env.DROVER_SHARED;

export const corpus = (...path) => join(shared, "corpus", ...path);

/** The manifest that a user's report quotes, from its first line to the heading after it. */
export function reportedManifest(report, firstLine, after = "Final result") {
  const folder = join(shared, "seeds");
  const file = readdirSync(folder).find((name) => name.startsWith(report));
  const text = readFileSync(join(folder, file), "utf8");
  const start = text.indexOf(`\n${firstLine}`) + 1;
  return text.slice(start, text.indexOf(after, start));
}
