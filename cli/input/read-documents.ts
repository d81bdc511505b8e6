import * as fs from "node:fs";
import { resolve } from "node:path";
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
import { EnvFileError } from "../formats/env-file.ts";
import { type Format, type ReadOptions, ReadResult, type Rename, type Selector } from "../formats/format.ts";
import { note, warn } from "../output/print.ts";
import { groupWarnings } from "./group-warnings.ts";
import { parseUnit } from "./parse-unit.ts";
import { newBudget, parseYaml } from "./parse-yaml.ts";
import { splitPair } from "./property-pairs.ts";
import { type Disk, isCsvFile, isQuadletFile, readFiles, type TextFile } from "./read-files.ts";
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

/** Returns undefined for a format that Drover does not read. The other systems' readers are loaded only if needed. */
async function detectFormat({ value, file }: Source, named: FormatName | undefined): Promise<Format | undefined> {
  if (named === "csv") return undefined;
  if (named === "drover" || (!named && drover.recognizes(value))) return drover;
  const { externalFormats } = await import("../formats/external.ts");
  if (named || isQuadletFile(file)) return externalFormats[named ?? "quadlet"];
  const seemsOurs = isRecord(value) && ["kind", "workloads"].some((key) => key in value);
  return Object.values(externalFormats).find((format) => format.recognizes(value)) ?? (seemsOurs ? drover : undefined);
}

const unknownFormat =
  "the format is not recognized; Drover reads its own documents, and those of Compose, balena, Podman Quadlet, Kubernetes, Ankaios and Open Horizon";

/** Records the paths that are read, because a folder of documents may also hold the files that they embed. */
function recordingReads(disk: Disk, paths: Set<string>): Disk {
  const readFileSync = (path: string): Buffer => {
    paths.add(resolve(path));
    return disk.readFileSync(path);
  };
  const { statSync, readdirSync, describeMissing } = disk;
  return { statSync, readdirSync, readFileSync, describeMissing };
}

export type Converted = { documents: Document[]; warnings: string[]; notes: string[]; renames: Rename[] };

/** Converts files to Drover documents. Throws one ValidationError that lists all the errors. */
export async function convert(files: readonly TextFile[], options: FileOptions): Promise<Converted> {
  const pairs = (texts: string[] = []): Record<string, string> => Object.fromEntries(texts.map(splitPair));
  const embedded = new Set<string>();
  const readOptions = {
    env: process.env,
    ...options,
    disk: recordingReads(options.disk ?? fs, embedded),
    selector: toSelector(options),
    images: pairs(options.image),
    secrets: pairs(options.secret),
  };
  for (const name of [options.name ?? [], options.project ?? [], Object.values(readOptions.secrets)].flat())
    checkName(name);
  const result = new ReadResult();
  const { problems, warnings, notes, renames } = result;
  /** The errors of the files that are not documents. They do not count for a file that a document embeds. */
  const unreadable: { file: string; message: string }[] = [];

  const budget = newBudget();
  const isTable = ({ name }: TextFile): boolean => options.format === "csv" || isCsvFile(name);
  const sources = files.flatMap((file) => {
    if (isTable(file)) return [];
    try {
      return options.format === "quadlet" || isQuadletFile(file.name) ? parseUnit(file) : parseYaml(file, budget);
    } catch (error) {
      if (!(error instanceof ValidationError)) throw error;
      unreadable.push({ file: file.name, message: error.message });
      return [];
    }
  });
  if (sources.length + unreadable.length === 0 && !files.some(isTable))
    refuse(files.map(({ name }) => `${name}:1: contains no documents`));
  const formats = await Promise.all(sources.map((source) => detectFormat(source, options.format)));
  for (const format of new Set(formats)) {
    const own = sources.filter((_, i) => formats[i] === format);
    if (!format)
      unreadable.push(
        ...own.map((one) => ({ file: one.file, message: `${one.file}:${one.findLine([])}: ${unknownFormat}` })),
      );
    try {
      format?.read(
        own.map((source) => result.at(source)),
        readOptions,
      );
    } catch (error) {
      if (!(error instanceof ValidationError)) throw error;
      problems.push(error instanceof EnvFileError ? error.message : `${own[0]?.file}: ${error.message}`);
    }
  }
  for (const file of files.filter((file) => isTable(file) && !embedded.has(resolve(file.name)))) {
    try {
      (await import("../formats/csv.ts")).readDeviceTable(file, result, budget);
    } catch (error) {
      if (!(error instanceof ValidationError)) throw error;
      problems.push(error.message);
    }
  }
  problems.unshift(...unreadable.flatMap(({ file, message }) => (embedded.has(resolve(file)) ? [] : message)));

  const documents = result.documents.map(({ document }) => document);
  for (const { index, message } of documentSetProblems(documents))
    problems.push(`${result.documents[index]?.location}: ${message}`);
  if (problems.length > 0 || (options.strict && warnings.length > 0)) {
    // An unset variable, or the format that was detected, is often the cause of an error.
    const relevant = options.strict ? warnings : warnings.filter(({ code }) => code === "UnsetVariable");
    // The indent keeps a note from being printed as an error of its own.
    refuse([...problems, ...groupWarnings(relevant), ...notes.map((message) => `  note: ${message}`)]);
  }
  return { documents: withSecrets(documents, readOptions.secrets), warnings: groupWarnings(warnings), notes, renames };
}

/** Reads every `-f`, and prints the warnings. */
export async function readInput(options: FileOptions): Promise<Converted> {
  if (!options.file) throw new ValidationError("at least one -f FILE is required");
  const converted = await convert(await readFiles(options.file), options);
  for (const message of converted.notes) note(`note: ${message}`);
  for (const warning of converted.warnings) warn(warning);
  return converted;
}

export async function readDocuments(options: FileOptions): Promise<Document[]> {
  return (await readInput(options)).documents;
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
