import { describeProblem, type Path, type Problem } from "../../core/validation/check.ts";

/** One YAML or JSON document as plain data, with a way to find the line of each value. */
export type Source = {
  file: string;
  value: unknown;
  /** Returns the document's original text. */
  text(): string;
  /** Returns the line of the value at `path`, or of its nearest ancestor that exists. */
  findLine(path: Path): number;
  /** Properties that look like numbers, and were read as text so as to keep their spelling. */
  keptAsText: Path[];
  /** The paths that Compose's `!reset` and `!override` tags remove from earlier files. */
  resets: Path[];
};

export function locate(source: Source, problem: Problem): string {
  return `${source.file}:${source.findLine(problem.path)}: ${describeProblem(problem)}`;
}
