import { join } from "node:path";

/** The last release, built from git history by `npm test`. A shallow clone has none, and skips these tests. */
export const release = process.env.DROVER_TEST_RELEASE;

export const releasedProgram = (name) => join(release, `dist/${name}.js`);
