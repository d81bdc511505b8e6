import { ValidationError } from "../util/errors.ts";
import { shorten } from "../util/text.ts";

export class ConstraintError extends ValidationError {
  override name = "ConstraintError";
  /** The position in characters, starting at 1. */
  readonly column: number;

  constructor(source: string, offset: number, problem: string) {
    const before = [...source.slice(0, offset).replace(/\s/g, " ")];
    const shown = before.length > 60 ? ["…", ...before.slice(-59)] : before;
    const after = shorten(source.slice(offset).replace(/\s/g, " "), 60);
    super(`${problem} at column ${before.length + 1}\n  ${shown.join("")}${after}\n  ${" ".repeat(shown.length)}^`);
    this.column = before.length + 1;
  }
}

/** A cursor in a constraint's text. Tokens depend on their context, so the parser asks for each kind by its pattern. */
export class Scanner {
  offset = 0;

  constructor(readonly source: string) {}

  /** Skips whitespace, and returns the offset of the next token. */
  next(): number {
    while (/\s/.test(this.source.charAt(this.offset))) this.offset++;
    return this.offset;
  }

  /** Consumes and returns the text that a sticky pattern matches at the cursor, if any. */
  take(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.next();
    const text = pattern.exec(this.source)?.[0];
    this.offset += text?.length ?? 0;
    return text;
  }

  atEnd(): boolean {
    return this.next() === this.source.length;
  }

  fail(problem: string, offset: number = this.next()): never {
    throw new ConstraintError(this.source, offset, problem);
  }
}
