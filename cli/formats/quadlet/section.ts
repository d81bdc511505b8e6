import { basename } from "node:path";
import { split } from "shlex";
import { errorMessage } from "../../../core/util/errors.ts";
import { own } from "../../../core/util/records.ts";
import type { Unit } from "../../input/parse-unit.ts";
import type { SourceLocation } from "../format.ts";

/** Returns `web` for `units/web.container`. */
export const unitName = (path: string): string => basename(path).replace(/\.\w+$/, "");

/** One section of a unit. It remembers which keys were read, so that every other key gets a warning. */
export class Section {
  readonly #values: Unit[string];
  readonly #unread: Set<string>;

  constructor(
    private readonly unit: SourceLocation,
    private readonly name: string,
  ) {
    this.#values = own(unit.source.value as Unit, name) ?? {};
    this.#unread = new Set(Object.keys(this.#values));
  }

  at(key: string): SourceLocation {
    return this.unit.at(this.name, key);
  }

  /** Returns the values as they are written, with systemd's specifiers replaced. */
  all(key: string): string[] {
    this.#unread.delete(key);
    const name = unitName(this.unit.source.file);
    const specifiers: Record<string, string> = { "%": "%", N: name, p: name, n: `${name}.service` };
    const expand = (match: string, letter: string): string =>
      specifiers[letter] ??
      this.at(key).refuse(`${match} has no value on a device; write the value, or %% for a percent sign`) ??
      "";
    const values = own(this.#values, key) ?? [];
    if (values.some((value) => /(?<!\$)\$\{(?!\{)/.test(value)))
      this.at(key).warn("systemd's variables are not substituted; write the value");
    return values.map((value) => value.replace(/%([%a-z])/gi, expand));
  }

  /** Returns the last value, without the quotes around it. */
  one(key: string): string | undefined {
    return this.all(key)
      .at(-1)
      ?.replace(/^"([^"]*)"$/, "$1");
  }

  flag(key: string): boolean | undefined {
    const value = this.one(key);
    return value === undefined ? undefined : /^(1|yes|true|on)$/i.test(value);
  }

  /** Splits the values into words, at spaces outside quotes. `$$` is how a unit writes a dollar sign. */
  words(key: string, values = this.all(key)): string[] {
    try {
      return values.flatMap((value) => split(value.replaceAll("$$", "$")));
    } catch (error) {
      return this.at(key).refuse(`cannot be split into words: ${errorMessage(error)}`) ?? [];
    }
  }

  pairs(key: string): Record<string, string> {
    const pairs = this.words(key).map(
      (word) => /^([^=]+)=(.*)$/s.exec(word)?.slice(1) ?? this.at(key).refuse("expected NAME=value"),
    );
    return Object.fromEntries(pairs.filter((pair) => pair !== undefined));
  }

  warnUnread(instead: string, harmless: readonly string[] = []): void {
    for (const key of this.#unread) if (!harmless.includes(key)) this.at(key).warn(`is ignored: ${instead}`);
  }
}
