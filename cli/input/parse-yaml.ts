import {
  Composer,
  CST,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  type Scalar,
  visit,
} from "yaml";
import { ValidationError } from "../../core/util/errors.ts";
import { limits } from "../../core/util/limits.ts";
import { isRecord } from "../../core/util/records.ts";
import { withoutDocumentBoms } from "../../core/util/text.ts";
import type { Path } from "../../core/validation/check.ts";
import type { TextFile } from "./read-files.ts";
import type { Source } from "./source.ts";

const tooDeep = `nests deeper than the limit of ${limits.nesting}`;

/** The remaining parsing limits, shared by all files of a command. Nested aliases can expand exponentially. */
export type Budget = { values: number; aliased: number; documents: number };
export const newBudget = (): Budget => ({ values: 400_000, aliased: 250_000, documents: 50_000 });

/** The YAML library uses about 300 bytes per token, so the input size limit alone does not bound memory enough. */
const maxTokens = 600_000;

/** Under these keys `True` is a boolean. Elsewhere it stays text, because a container may expect that spelling. */
const flags = ["all", "restart"];

const composeTags = ["!reset", "!override"];

/** Carries the line and the problem separately, for callers that parse YAML embedded in another file. */
export class YamlError extends ValidationError {
  constructor(
    file: string,
    readonly line: number,
    readonly problem: string,
  ) {
    super(`${file}:${line}: ${problem}`);
  }
}

type Refuse = (offset: number | undefined, message: string) => never;

/**
 * Tokenizes the text and checks its depth along the way, because deep nesting would overflow the YAML library's stack.
 */
function* tokenize(text: string, lines: LineCounter, refuse: Refuse): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let inDocument = 0;
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      inDocument = 0;
      yield token;
    }
    if (++inDocument > maxTokens)
      refuse(parser.offset, "this document is far over the limit of 768 KiB; split it, with --- between the parts");
    if (parser.stack.filter(CST.isCollection).length > limits.nesting) refuse(parser.offset, tooDeep);
  }
  yield* parser.end();
}

const keyText = (key: Scalar): string => key.source ?? String(key.value);

function isJson(text: string): boolean {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

function toSources(file: TextFile, document: Document, lines: LineCounter, refuse: Refuse, budget: Budget): Source[] {
  const anchors = new Map<string, Node>();
  const targets = new Map<unknown, Node | undefined>();
  visit(document, {
    Node(_, node) {
      if (isAlias(node)) targets.set(node, anchors.get(node.source));
      else if (node.anchor) anchors.set(node.anchor, node);
    },
  });
  const resolve = (node: unknown): unknown =>
    isAlias(node) ? (targets.get(node) ?? refuse(node.range?.[0], `*${node.source} has no anchor before it`)) : node;

  const json = document.contents !== null && isJson(file.text);
  let keptAsText: Path[] = [];
  let resets: Path[] = [];

  /** As in `drover set`, a value that would lose its spelling as a number stays text: 1.10, 007, 0x1F. */
  function scalarValue({ value, source }: Scalar, path: Path): unknown {
    const inProperties = path.at(-2) === "properties";
    if (typeof value === "boolean") {
      const isFlag = inProperties || (path.at(-2) !== "env" && flags.includes(String(path.at(-1))));
      return isFlag || String(value) === source ? value : source;
    }
    if (typeof value !== "number" || (Number.isFinite(value) && String(value) === source)) return value;
    // JSON numbers in properties are unambiguous. Open Horizon writes a property as `properties[i].value`.
    if (json && (inProperties || (path.at(-1) === "value" && path.at(-3) === "properties"))) return value;
    if (inProperties) keptAsText.push(path);
    return source;
  }

  function toValue(written: unknown, path: Path, depth: number, inAlias = false): unknown {
    const node = resolve(written);
    const offset = isNode(written) ? written.range?.[0] : undefined;
    const aliased = inAlias || isAlias(written);
    if (aliased) budget.aliased -= 1 + (isScalar(node) ? (node.source?.length ?? 0) / 8 : 0);
    if (budget.aliased < 0) refuse(offset, "its aliases expand past the limit of 250,000 values");
    if (!aliased && --budget.values < 0) refuse(offset, "the input is over the limit of 400,000 values per command");
    if (isScalar(node)) return scalarValue(node, path);
    if (depth >= limits.nesting) refuse(offset, tooDeep);
    if (isSeq(node)) return node.items.map((item, i) => toValue(item, [...path, i], depth + 1, aliased));
    if (!isMap(node)) return null;

    const [merged, fields] = [new Map<string, unknown>(), new Map<string, unknown>()];
    for (const pair of node.items) {
      const key = resolve(pair.key);
      const at = isNode(pair.key) ? pair.key.range?.[0] : offset;
      if (!isScalar(key)) refuse(at, "a key must be text; a value that starts with { needs quotes");
      const name = keyText(key);
      if (fields.has(name)) refuse(at, `${name} is given twice`);
      const tag = isNode(pair.value) ? pair.value.tag : undefined;
      if (tag && composeTags.includes(tag)) resets.push([...path, name]);
      if (tag === "!reset") continue;
      if (name !== "<<" || key.type !== "PLAIN")
        fields.set(name, toValue(pair.value, [...path, name], depth + 1, aliased));
      else {
        for (const base of [toValue(pair.value, path, depth + 1, aliased)].flat().reverse()) {
          if (!isRecord(base)) refuse(at, "<< takes a map, or a list of maps");
          for (const [inherited, value] of Object.entries(base)) merged.set(inherited, value);
        }
      }
    }
    return Object.fromEntries([...merged, ...fields]);
  }

  function findLine(root: unknown, path: Path): number {
    let [node, nearest] = [root, root];
    for (const step of path) {
      node = resolve(node);
      const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && keyText(key) === step) : undefined;
      node = isSeq(node) ? node.items[Number(step)] : pair?.value;
      nearest = pair?.key ?? node ?? nearest;
    }
    return lines.linePos((isNode(nearest) && nearest.range?.[0]) || 0).line;
  }

  const originalText = (root: unknown): string => {
    const [start = 0, end] = (isNode(root) && root.range) || [];
    return " ".repeat(lines.linePos(start).col - 1) + file.text.slice(start, end);
  };

  // `convert -o json` prints a list of documents.
  const roots = isSeq(document.contents) ? document.contents.items : [document.contents];
  budget.documents -= Math.max(1, roots.length);
  if (budget.documents < 0) refuse(document.range?.[0], "the input is over the limit of 50,000 documents per command");
  return roots.flatMap((root) => {
    [keptAsText, resets] = [[], []];
    const value = toValue(root, [], 0);
    return value === null
      ? []
      : [
          {
            file: file.name,
            value,
            text: () => originalText(root),
            keptAsText,
            resets,
            findLine: (path: Path) => findLine(root, path),
          },
        ];
  });
}

/**
 * Replaces JavaScript-style comments in JSON with spaces. YAML would reject them, and spaces keep line numbers intact.
 */
function withoutJsonComments(text: string): string {
  if (!/^\s*(\/[*/]|[{[])/.test(text) || !/\/[*/]/.test(text)) return text;
  const blanked = text.replace(/"(?:[^"\\\n]|\\.)*"?|\/\*[\s\S]*?(?:\*\/|$)|\/\/.*/g, (part) =>
    part.startsWith('"') ? part : part.replace(/[^\n]/g, " "),
  );
  // If the result is not JSON, the text is flow-style YAML, in which `//` can be part of an unquoted URL.
  return isJson(blanked) ? blanked : text;
}

/** Parses YAML or JSON, and skips empty documents. */
export function parseYaml(given: TextFile, budget = newBudget()): Source[] {
  const file = { ...given, text: withoutJsonComments(withoutDocumentBoms(given.text)) };
  const lines = new LineCounter();
  const refuse: Refuse = (offset, message) => {
    const { line } = lines.linePos(offset ?? 0);
    // Text copied from a web page often contains no-break spaces, which look like ordinary ones.
    const hint = file.text.split("\n", line).at(-1)?.includes("\u00a0") ? "; this line has a no-break space" : "";
    throw new YamlError(file.name, line, message + hint);
  };
  // The core schema is used even under `%YAML 1.1`, which would otherwise make `restart: no` a boolean.
  const composer = new Composer({ schema: "core", uniqueKeys: false, resolveKnownTags: false });
  const sources: Source[][] = [];
  for (const document of composer.compose(tokenize(file.text, lines, refuse), true, file.text.length)) {
    const known = isMap(document.contents) && document.has("services") ? composeTags : [];
    const unknownTag = document.warnings.find(
      ({ code, pos }) => code === "TAG_RESOLVE_FAILED" && !known.includes(file.text.slice(...pos)),
    );
    const problem = document.errors[0] ?? unknownTag;
    if (problem) refuse(problem.pos[0], problem.message);
    sources.push(toSources(file, document, lines, refuse, budget));
  }
  return sources.flat();
}
