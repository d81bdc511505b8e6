import type { Path, Problem } from "../../core/model/check.ts";
import type { Document } from "../../core/model/documents.ts";
import type { Source } from "../input/source.ts";

export type Selector = { devices: string[] } | { where: string } | { all: true };

/** `selector` is from the command line. Both apply only where the file does not say where to run. */
export type ReadOptions = { selector?: Selector; fallback?: Selector };

/** Every path is into the source, so that it can be given a line. */
export type Reading = { documents: { document: Document; path: Path }[]; problems: Problem[]; warnings: Problem[] };

export type Format = {
  recognises(value: unknown): boolean;
  read(source: Source, options: ReadOptions): Reading;
};
