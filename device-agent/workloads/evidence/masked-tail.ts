import { lastCharacters } from "../../../core/protocol/encode.ts";
import { limits } from "../../../core/util/limits.ts";

const maxLines = 20;
/** A character takes at most four bytes in UTF-8. */
const keptBytes = limits.failureTextLength * 4;
/** A shorter line of a secret, such as a brace, reveals nothing and would match too much other text. */
const minLineLength = 4;
const mask = Buffer.from("***");

/** A program may print a secret whole, one line at a time, or inside a JSON string. */
function listSpellings(secret: Buffer): Buffer[] {
  const text = secret.toString().trim();
  const lines = text.split("\n").map((line) => line.trim());
  const texts = [text, JSON.stringify(text).slice(1, -1), ...lines.filter(({ length }) => length >= minLineLength)];
  const spellings: Buffer[] = [...new Set(texts)].map((spelling) => Buffer.from(spelling));
  // A binary secret does not survive the conversion to text.
  if (!secret.equals(Buffer.from(secret.toString()))) spellings.push(secret);
  return spellings.filter(({ length }) => length > 0);
}

/** Keeps the end of a program's output in bounded memory, and masks the values of secrets in it. */
export class MaskedTail {
  readonly #spellings: Buffer[];
  /** Extra bytes are kept before the part that is shown, so that a secret that begins there is still recognized. */
  readonly #capacity: number;
  #bytes = Buffer.alloc(0);

  constructor(secrets: readonly Buffer[]) {
    this.#spellings = secrets.flatMap(listSpellings);
    this.#capacity = keptBytes + this.#spellings.reduce((longest, { length }) => Math.max(longest, length), 0);
  }

  push(chunk: Buffer): void {
    this.#bytes = Buffer.concat([this.#bytes, chunk.subarray(-this.#capacity)]).subarray(-this.#capacity);
  }

  /** Returns the last lines, within `limits.failureTextLength`. */
  text(): string {
    const bytes = this.#bytes;
    // All matches are marked before any is replaced, because secrets may overlap.
    const isSecret = new Uint8Array(bytes.length);
    for (const spelling of this.#spellings) {
      for (let at = bytes.indexOf(spelling); at >= 0; at = bytes.indexOf(spelling, at + 1))
        isSecret.fill(1, at, at + spelling.length);
    }
    const start = Math.max(bytes.length - keptBytes, 0);
    const masked = [...bytes.subarray(start)].flatMap((byte, offset) => {
      if (!isSecret[start + offset]) return [byte];
      return offset > 0 && isSecret[start + offset - 1] ? [] : [...mask];
    });
    const lines = Buffer.from(masked).toString().trimEnd().split("\n");
    return lastCharacters(lines.slice(-maxLines).join("\n"), limits.failureTextLength);
  }
}
