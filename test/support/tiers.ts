import { test } from "vitest";

/** True under `npm run test:all`, and for the files that `npm test -- NAME` picks. docs/testing.md lists what it adds. */
export const isAll = Boolean(process.env.DROVER_TEST_ALL);

/** A test that `npm test` reports as skipped, to stay within its time. */
export const slowTest = test.skipIf(!isAll);
