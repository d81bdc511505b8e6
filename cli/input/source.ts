import { describeProblem, type Path, type Problem } from "../../core/validation/check.ts";

/** One YAML or JSON document of a file, as plain data that still knows its lines. */
export type Source = {
  file: string;
  value: unknown;
  /** As it was written. */
  text(): string;
  /** Of the value at `path`, or of the nearest thing around it that the file has. */
  lineOf(path: Path): number;
  /** Properties that look like numbers, and were read as text so as to keep their spelling. */
  keptAsText: Path[];
  /** What Compose's `!reset` and `!override` take away from the files before this one. */
  resets: Path[];
};

export function locate(source: Source, problem: Problem): string {
  return `${source.file}:${source.lineOf(problem.path)}: ${describeProblem(problem)}`;
}
