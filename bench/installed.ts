import { join } from "node:path";

/** Returns the path of a file in the `dist` folder of the package that `bench/main.ts` has installed. */
export function installedPath(file: string): string {
  const folder = process.env.DROVER_BENCH_DIST;
  if (!folder) throw new Error('DROVER_BENCH_DIST is not set; run the benchmarks with "npm run bench"');
  return join(folder, file);
}
