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
import { type Format, Reading, type ReadOptions, type Selector } from "../formats/format.ts";
import { warn } from "../output/print.ts";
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

const mostProblems = 20;

function selectorOf({ device, where, all }: FileOptions): Selector | undefined {
  for (const name of device ?? []) checkName(name);
  if (device) return { devices: device };
  if (where === undefined) return all ? { all } : undefined;
  compileConstraint(where);
  return { where };
}

function refuse(all: readonly string[]): never {
  const problems = [...new Set(all)];
  const more = problems.length > mostProblems ? [`and ${problems.length - mostProblems} more`] : [];
  throw new ValidationError([...problems.slice(0, mostProblems), ...more].join("\n"));
}

/** Gives each variable that `--secret` names its secret, in every workload that has the variable. */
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
  if (unused.size > 0) throw new ValidationError(`--secret names ${[...unused].join(", ")}, which no workload has`);
  return replaced;
}

/** The readers of other systems' files are loaded only for a document that is not Drover's. */
async function formatOf({ value }: Source, named: FormatName | undefined): Promise<Format> {
  if (named === "drover" || (!named && drover.recognizes(value))) return drover;
  const { foreign } = await import("../formats/foreign.ts");
  return named ? foreign[named] : (Object.values(foreign).find((format) => format.recognizes(value)) ?? drover);
}

/** Reads texts into Drover documents, or refuses with all that is wrong. */
export async function convert(
  files: readonly TextFile[],
  options: FileOptions,
): Promise<{ documents: Document[]; warnings: string[] }> {
  const pairs = (texts: string[] = []): Record<string, string> => Object.fromEntries(texts.map(splitPair));
  const readOptions = {
    env: process.env,
    disk: fs,
    ...options,
    selector: selectorOf(options),
    images: pairs(options.image),
    secrets: pairs(options.secret),
  };
  for (const name of [options.name ?? [], options.project ?? [], Object.values(readOptions.secrets)].flat())
    checkName(name);
  const reading = new Reading();
  const { problems, warnings } = reading;
  const collecting = <T>(prefix: string, read: () => T): T | undefined => {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof ValidationError)) throw error;
      problems.push(prefix + error.message);
      return undefined;
    }
  };

  const budget = newBudget();
  const sources = files.flatMap((file) => collecting("", () => parseYaml(file, budget)) ?? []);
  if (sources.length + problems.length === 0) refuse(files.map(({ name }) => `${name}:1: holds no document`));
  const formats = await Promise.all(sources.map((source) => formatOf(source, options.format)));
  for (const format of new Set(formats)) {
    const places = sources.filter((_, i) => formats[i] === format).map((source) => reading.at(source));
    collecting(`${places[0]?.source.file}: `, () => format.read(places, readOptions));
  }

  const documents = reading.documents.map(({ document }) => document);
  for (const { index, message } of documentSetProblems(documents))
    problems.push(`${reading.documents[index]?.place}: ${message}`);
  // A variable that is not set is often why, so those warnings go with the refusal.
  const unset = warnings.filter((warning) => warning.endsWith("is read as empty"));
  if (problems.length > 0 || (options.strict && warnings.length > 0))
    refuse([...problems, ...(options.strict ? warnings : unset)]);
  return { documents: withSecrets(documents, readOptions.secrets), warnings: [...new Set(warnings)] };
}

/** Reads every `-f`, and prints the warnings. */
export async function readDocuments(options: FileOptions): Promise<Document[]> {
  if (!options.file) throw new ValidationError("give at least one -f FILE");
  const { documents, warnings } = await convert(await readFiles(options.file), options);
  for (const warning of warnings) warn(warning);
  return documents;
}

/** A Device document, or a node policy of Open Horizon. */
export async function readSampleDevice(path: string): Promise<z.infer<typeof SampleDevice>> {
  const files = await readFiles([path]);
  const devices = files
    .flatMap((file) => parseYaml(file))
    .filter(({ value }) => !isRecord(value) || value.kind !== "Deployment");
  const [source] = devices;
  if (!source || devices.length > 1)
    throw new ValidationError(`${path}: must hold one Device, and holds ${devices.length}`);
  const isPolicy =
    !drover.recognizes(source.value) &&
    (await import("../formats/foreign.ts")).foreign.horizon.recognizes(source.value);
  const value = isPolicy ? (await convert(files, { device: ["node"] })).documents[0] : source.value;
  const reading = new Reading();
  return reading.at(source).parse(SampleDevice, value) ?? refuse(reading.problems);
}
