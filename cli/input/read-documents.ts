import type * as z from "zod";
import { compileConstraint } from "../../core/constraint/compile.ts";
import { Refusal } from "../../core/errors.ts";
import { check } from "../../core/model/check.ts";
import { documentSetProblems } from "../../core/model/document-set.ts";
import { type Document, SampleDevice } from "../../core/model/documents.ts";
import { checkName } from "../../core/model/scalars.ts";
import { ankaios } from "../formats/ankaios/reader.ts";
import { drover } from "../formats/drover.ts";
import type { Format, Selector } from "../formats/format.ts";
import { warn } from "../output/print.ts";
import { parseYaml } from "./parse-yaml.ts";
import { readFiles } from "./read-files.ts";
import { locate, type Source } from "./source.ts";

const formats = { drover, ankaios } satisfies Record<string, Format>;

export type FileOptions = {
  file?: string[];
  format?: keyof typeof formats;
  device?: string[];
  where?: string;
  all?: boolean;
  /** Used where neither the file nor a flag says where to run. */
  fallback?: Selector;
};

const mostProblems = 20;

function selectorOf({ device, where, all }: FileOptions): Selector | undefined {
  for (const name of device ?? []) checkName(name);
  if (device) return { devices: device };
  if (where === undefined) return all ? { all } : undefined;
  compileConstraint(where);
  return { where };
}

function refuse(problems: readonly string[]): never {
  const more = problems.length > mostProblems ? [`and ${problems.length - mostProblems} more`] : [];
  throw new Refusal([...problems.slice(0, mostProblems), ...more].join("\n"));
}

/** Reads every `-f` into Drover documents and prints the warnings, or refuses with all that is wrong. */
export async function readDocuments(options: FileOptions): Promise<Document[]> {
  if (!options.file) throw new Refusal("give at least one -f FILE");
  const selector = selectorOf(options);
  const problems: string[] = [];
  const warnings: string[] = [];
  const read: { document: Document; place: string }[] = [];

  const files = await readFiles(options.file);
  const sources = files.flatMap((file): Source[] => {
    try {
      return parseYaml(file);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      problems.push(error.message);
      return [];
    }
  });
  if (sources.length + problems.length === 0) refuse(files.map(({ name }) => `${name}:1: holds no document`));

  for (const source of sources) {
    const recognised = Object.values(formats).find((format) => format.recognises(source.value));
    const reading = (options.format ? formats[options.format] : (recognised ?? drover)).read(source, {
      selector,
      fallback: options.fallback,
    });
    problems.push(...reading.problems.map((problem) => locate(source, problem)));
    warnings.push(...reading.warnings.map((warning) => locate(source, warning)));
    for (const { document, path } of reading.documents) {
      read.push({ document, place: `${source.file}:${source.lineOf(path)}` });
    }
  }
  const documents = read.map(({ document }) => document);
  problems.push(...documentSetProblems(documents).map(({ index, message }) => `${read[index]?.place}: ${message}`));
  if (problems.length > 0) refuse(problems);
  for (const warning of warnings) warn(warning);
  return documents;
}

export async function readSampleDevice(path: string): Promise<z.infer<typeof SampleDevice>> {
  const sources = (await readFiles([path])).flatMap(parseYaml);
  const devices = sources.filter(({ value }) => (value as { kind?: unknown }).kind !== "Deployment");
  const [source] = devices;
  if (!source || devices.length > 1) throw new Refusal(`${path}: must hold one Device, and holds ${devices.length}`);
  const device = check(SampleDevice, source.value);
  return device.ok ? device.value : refuse(device.problems.map((problem) => locate(source, problem)));
}
