export type Samples = number[];

export function median(samples: Samples): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? 0) + (sorted[Math.ceil(middle)] ?? 0)) / 2;
}

/** Returns the duration of `task` in milliseconds. */
export async function timed(task: () => unknown): Promise<number> {
  const began = performance.now();
  await task();
  return performance.now() - began;
}

/** Samples the contenders in turn, so that noise on the machine affects them all equally. */
export async function interleaved<Name extends string>(
  rounds: number,
  contenders: Record<Name, () => Promise<number>>,
): Promise<Record<Name, Samples>> {
  const names = Object.keys(contenders) as Name[];
  const samples = Object.fromEntries(names.map((name) => [name, [] as Samples])) as Record<Name, Samples>;
  for (let round = 0; round < rounds; round++) for (const name of names) samples[name].push(await contenders[name]());
  return samples;
}

const show = (value: number): string => (value < 100 ? value.toFixed(1) : Math.round(value).toLocaleString("en"));

export function print(what: string, value: string): void {
  console.log(`  ${what.padEnd(58)} ${value}`);
}

/** Prints the median with its minimum and maximum, and its ratio to each baseline. */
export function report(what: string, samples: Samples, unit: string, baselines: Record<string, Samples> = {}): void {
  const spread = `${show(median(samples))} ${unit} (${show(Math.min(...samples))} to ${show(Math.max(...samples))})`;
  const ratios = Object.entries(baselines).map(
    ([name, own]) => `${(median(samples) / median(own)).toFixed(2)}× ${name}`,
  );
  print(what, `${spread.padEnd(32)}${ratios.join(", ")}`.trimEnd());
}
