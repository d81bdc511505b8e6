import type * as z from "zod";
import { Document } from "../../core/documents/kinds.ts";
import { check, describeProblem, type Path } from "../../core/validation/check.ts";
import type { Disk } from "../input/read-files.ts";
import { locate, type Source } from "../input/source.ts";

export type Selector = { devices: string[] } | { where: string } | { all: true };

export type ReadOptions = {
  /** From the command line. Both apply only where the file does not say where to run. */
  selector?: Selector;
  fallback?: Selector;
  name?: string;
  project?: string;
  profile?: string[];
  /** By service. */
  images: Record<string, string>;
  imagePrefix?: string;
  /** Drover's secrets, by the variable that takes each. */
  secrets: Record<string, string>;
  env: Readonly<Record<string, string | undefined>>;
  disk: Disk;
};

/** What the readers have made of a command's files. Each line starts with its file and line. */
export class Reading {
  readonly documents: { document: Document; place: string }[] = [];
  readonly problems: string[] = [];
  readonly warnings: string[] = [];

  at(source: Source, ...path: Path): Place {
    return new Place(this, source, path);
  }
}

/** A place in a file, about which a reader has something to say. */
export class Place {
  constructor(
    private readonly reading: Reading,
    readonly source: Source,
    readonly path: Path,
  ) {}

  at(...more: Path): Place {
    return new Place(this.reading, this.source, [...this.path, ...more]);
  }

  /** The top of a file that this one refers to. */
  elsewhere(source: Source): Place {
    return this.reading.at(source);
  }

  refuse(message: string): undefined {
    this.reading.problems.push(locate(this.source, { path: this.path, message }));
  }

  warn(message: string): undefined {
    this.reading.warnings.push(locate(this.source, { path: this.path, message }));
  }

  /** Reads the value that stands here. */
  parse<T>(schema: z.ZodType<T>, value: unknown): T | undefined {
    const checked = check(schema, value);
    if (checked.ok) return checked.value;
    for (const { path, message } of checked.problems.slice(0, 100)) this.at(...path).refuse(message);
    return undefined;
  }

  /** Checks something that was made from what stands here, and whose paths are so not the file's. */
  made<T>(schema: z.ZodType<T>, value: unknown): T | undefined {
    const checked = check(schema, value);
    if (checked.ok) return checked.value;
    for (const problem of checked.problems) this.refuse(describeProblem(problem));
    return undefined;
  }

  add(value: unknown): void {
    const document = this.made(Document, value);
    if (document)
      this.reading.documents.push({ document, place: `${this.source.file}:${this.source.lineOf(this.path)}` });
  }
}

/** `read` gets every source of its format at once, as several may make one deployment. */
export type Format = {
  recognizes(value: unknown): boolean;
  read(places: readonly Place[], options: ReadOptions): void;
};

/** A Drover name for another system's, which may hold dots and the like. */
export function nameFor(foreign: string): string {
  return foreign.replace(/[^\w-]+/g, "-").replace(/^[-_]+|-+$/g, "");
}

export function warnOfOthers(
  value: object | null | undefined,
  known: readonly string[],
  place: Place,
  instead = "Drover has no such setting",
): void {
  for (const key of Object.keys(value ?? {}))
    if (!known.includes(key) && !key.startsWith("x-")) place.at(key).warn(`is ignored: ${instead}`);
}

export function placementFor(place: Place, { selector, fallback }: ReadOptions): Selector | undefined {
  return selector ?? fallback ?? place.refuse("does not say where to run; use --device, --where or --all");
}
