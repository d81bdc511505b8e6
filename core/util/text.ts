import { closest, distance } from "fastest-levenshtein";

export const formatCount = (count: number): string => count.toLocaleString("en-US");

export function plural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Names the first few, and counts the rest. */
export function summarizeNames(names: readonly string[], shown = 3): string {
  const rest = names.length - shown;
  return names.slice(0, shown).join(", ") + (rest > 0 ? ` and ${formatCount(rest)} more` : "");
}

/** Cuts from the middle: podman puts the subject first and the cause last. */
export function shorten(text: string, length: number): string {
  if (text.length <= length) return text;
  const head = Math.floor(length / 2);
  return length < 2 ? "" : `${text.slice(0, head)}…${text.slice(text.length - (length - head - 1))}`;
}

/** A suffix for an error about `word`, or nothing if no known word is near. */
export function didYouMean(word: string, known: readonly string[]): string {
  if (known.length === 0) return "";
  const nearest = closest(word, known);
  return distance(word, nearest) <= Math.max(2, word.length / 3) ? `; did you mean "${nearest}"?` : "";
}

/** A suffix for an error about a name that is not there. `command` lists those that are. */
export function notFoundHint(command: string, name = "", known: readonly string[] = []): string {
  return didYouMean(name, known) || `; "drover ${command}" lists them`;
}

/** JSON and YAML's quoting leave these as they are, and a terminal may obey them. Both read the escape. */
export function withoutRawControls(quoted: string): string {
  return quoted.replace(/[\u007f-\u009f]/g, printable);
}

export function toJson(value: unknown): string {
  return withoutRawControls(JSON.stringify(value, null, 2));
}

/** Makes control characters visible, so that text from a file or a device cannot steer a terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (character) =>
    character === "\n" ? "\\n" : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** YAML allows a byte order mark before each document, which happens when files are concatenated. */
export function withoutDocumentBoms(yaml: string): string {
  return yaml.replace(/(^|\n)\uFEFF/g, "$1");
}
