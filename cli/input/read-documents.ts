import * as fs from "node:fs";
import type * as z from "zod";
import { compileConstraint } from "../../core/constraint/compile.ts";
import { SampleDevice } from "../../core/documents/device/device-document.ts";
import { documentSetProblems } from "../../core/documents/document-set.ts";
import type { FormatName } from "../../core/documents/formats.ts";
import type { Document } from "../../core/documents/kinds.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { isRecord, mapValues, own } from "../../core/util/records.ts";
import { checkName } from "../../core/validation/names.ts";
import { drover } from "../formats/drover.ts";
import { type Format, type ReadOptions, ReadResult, type Selector, type Warning } from "../formats/format.ts";
import { note, warn } from "../output/print.ts";
import { newBudget, parseYaml } from "./parse-yaml.ts";
import { splitPair } from "./property-pairs.ts";
import { readFiles, type TextFile } from "./read-files.ts";
import type { Source } from "./source.ts";

export type FileOptions = Partial<
  Pick<ReadOptions, "fallback" | "name" | "project" | "profile" | "imagePrefix" | "env" | "disk">
> & {
  file?: string[];
  format?: FormatName;
  device?: string[];
  where?: string;
  all?: boolean;
  image?: string[];
  secret?: string[];
  strict?: boolean;
};

const maxProblems = 20;

function toSelector({ device, where, all }: FileOptions): Selector | undefined {
  for (const name of device ?? []) checkName(name);
  if (device) return { devices: device };
  if (where === undefined) return all ? { all } : undefined;
  compileConstraint(where);
  return { where };
}

function refuse(all: readonly string[]): never {
  const problems = [...new Set(all)];
  const more = problems.length > maxProblems ? [`and ${problems.length - maxProblems} more`] : [];
  throw new ValidationError([...problems.slice(0, maxProblems), ...more].join("\n"));
}

/** Replaces each variable that `--secret` names with a secret reference, in every workload that has the variable. */
function withSecrets(documents: readonly Document[], secrets: Record<string, string>): Document[] {
  const unused = new Set(Object.keys(secrets));
  const replaced = documents.map((document) => {
    if (document.kind !== "Deployment" || Object.keys(secrets).length === 0) return document;
    const workloads = mapValues(document.workloads, (workload) => {
      const env = mapValues(workload.env ?? {}, (value, key) => {
        const secret = own(secrets, key);
        unused.delete(key);
        return secret === undefined ? value : { secret };
      });
      return workload.env ? { ...workload, env } : workload;
    });
    return { ...document, workloads };
  });
  if (unused.size > 0)
    throw new ValidationError(`--secret names ${[...unused].join(", ")}, but no workload has such a variable`);
  return replaced;
}

/** The readers of other systems' files are loaded only for a document that is not Drover's. */
async function detectFormat({ value }: Source, named: FormatName | undefined): Promise<Format> {
  if (named === "drover" || (!named && drover.recognizes(value))) return drover;
  const { externalFormats } = await import("../formats/external.ts");
  return named
    ? externalFormats[named]
    : (Object.values(externalFormats).find((format) => format.recognizes(value)) ?? drover);
}

/** Converts files to Drover documents. Throws one ValidationError that lists all the errors. */
export async function convert(
  files: readonly TextFile[],
  options: FileOptions,
): Promise<{ documents: Document[]; warnings: string[]; notes: string[] }> {
  const pairs = (texts: string[] = []): Record<string, string> => Object.fromEntries(texts.map(splitPair));
  const readOptions = {
    env: process.env,
    disk: fs,
    ...options,
    selector: toSelector(options),
    images: pairs(options.image),
    secrets: pairs(options.secret),
  };
  for (const name of [options.name ?? [], options.project ?? [], Object.values(readOptions.secrets)].flat())
    checkName(name);
  const result = new ReadResult();
  const { problems, warnings, notes } = result;
  const collectErrors = <T>(prefix: string, read: () => T): T | undefined => {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof ValidationError)) throw error;
      problems.push(prefix + error.message);
      return undefined;
    }
  };

  const budget = newBudget();
  const sources = files.flatMap((file) => collectErrors("", () => parseYaml(file, budget)) ?? []);
  if (sources.length + problems.length === 0) refuse(files.map(({ name }) => `${name}:1: contains no documents`));
  const formats = await Promise.all(sources.map((source) => detectFormat(source, options.format)));
  for (const format of new Set(formats)) {
    const locations = sources.filter((_, i) => formats[i] === format).map((source) => result.at(source));
    collectErrors(`${locations[0]?.source.file}: `, () => format.read(locations, readOptions));
  }

  const documents = result.documents.map(({ document }) => document);
  for (const { index, message } of documentSetProblems(documents))
    problems.push(`${result.documents[index]?.location}: ${message}`);
  const messages = (list: readonly Warning[]): string[] => [...new Set(list.map(({ message }) => message))];
  if (problems.length > 0 || (options.strict && warnings.length > 0)) {
    // An unset variable, or the format that was detected, is often the cause of an error.
    const relevant = options.strict ? warnings : warnings.filter(({ code }) => code === "UnsetVariable");
    refuse([...problems, ...messages(relevant), ...notes]);
  }
  return { documents: withSecrets(documents, readOptions.secrets), warnings: messages(warnings), notes };
}

/** Reads every `-f`, and prints the warnings. */
export async function readDocuments(options: FileOptions): Promise<Document[]> {
  if (!options.file) throw new ValidationError("at least one -f FILE is required");
  const { documents, warnings, notes } = await convert(await readFiles(options.file), options);
  for (const message of notes) note(`note: ${message}`);
  for (const warning of warnings) warn(warning);
  return documents;
}

/** Reads the device for `drover match -f`: a Device document or an Open Horizon node policy. */
export async function readSampleDevice(path: string): Promise<z.infer<typeof SampleDevice>> {
  const files = await readFiles([path]);
  const devices = files
    .flatMap((file) => parseYaml(file))
    .filter(({ value }) => !isRecord(value) || value.kind !== "Deployment");
  const [source] = devices;
  if (!source || devices.length > 1)
    throw new ValidationError(`${path}: must contain exactly one Device, but contains ${devices.length}`);
  const isPolicy =
    !drover.recognizes(source.value) &&
    (await import("../formats/external.ts")).externalFormats.horizon.recognizes(source.value);
  const value = isPolicy ? (await convert(files, { device: ["node"] })).documents[0] : source.value;
  const result = new ReadResult();
  return result.at(source).parse(SampleDevice, value) ?? refuse(result.problems);
}
