import { dirname, relative, resolve } from "node:path";
import type { ApplyOptions, Upload } from "../../console/protocol.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { inputLimit, limits } from "../../core/util/limits.ts";
import { isRecord, sortedUnique } from "../../core/util/records.ts";
import { compose } from "../formats/compose/reader.ts";
import { parseYaml } from "../input/parse-yaml.ts";
import { type Converted, convert } from "../input/read-documents.ts";
import { type Disk, decodeText, isCsvFile, isQuadletFile, type TextFile } from "../input/read-files.ts";

/** Returns an in-memory file system with only these files. */
function inMemoryDisk(files: ReadonlyMap<string, Buffer>): Disk {
  const readdirSync = (path: string): string[] => {
    const prefix = path.replace(/\/?$/, "/");
    const inside = [...files.keys()].filter((name) => name.startsWith(prefix));
    return sortedUnique(inside.flatMap((name) => name.slice(prefix.length).split("/", 1)));
  };
  const readFileSync = (path: string): Buffer => {
    const bytes = files.get(path);
    if (!bytes) throw Object.assign(new Error(`${path} was not uploaded`), { code: "ENOENT" });
    return bytes;
  };
  const statSync: Disk["statSync"] = (path) => {
    const isFolder = readdirSync(path).length > 0;
    return { size: isFolder ? 0 : readFileSync(path).length, isFile: () => !isFolder, isDirectory: () => isFolder };
  };
  const describeMissing = (path: string): string =>
    `${relative("/", path)} is not among the chosen files; choose a folder that has it`;
  return { statSync, readdirSync, readFileSync, describeMissing };
}

/** Compose names a project after its folder, so files that are uploaded without a folder need an explicit name. */
function checkNamed(files: readonly TextFile[]): void {
  const loose = files
    .filter(({ name }) => dirname(name) === "/" && !isQuadletFile(name) && !isCsvFile(name))
    .flatMap((file) => parseYaml(file));
  const projects = loose.filter(
    ({ value }) => compose.recognizes(value) && isRecord(value) && !("apiVersion" in value),
  );
  if (projects.length > 0 && !projects.some(({ value }) => isRecord(value) && "name" in value))
    throw new ValidationError(
      `${projects[0]?.file}: a Compose file needs a name for its deployment; give one with --name`,
    );
}

/** Reads uploads as `-f` reads files, but without access to this machine's files or environment. */
export async function readUploads(
  uploads: readonly Upload[],
  options: ApplyOptions,
): Promise<Omit<Converted, "notes">> {
  const files = uploads.map(({ path, data, document }) => {
    return { name: resolve("/", path), bytes: Buffer.from(data, "base64"), document };
  });
  if (files.reduce((sum, { bytes }) => sum + bytes.length, 0) > limits.inputBytes)
    throw new ValidationError(`the input is over the limit of ${inputLimit}`);
  if (!files.some(({ document }) => document)) throw new ValidationError("none of the files is marked as a document");

  const disk = inMemoryDisk(new Map(files.map(({ name, bytes }) => [name, bytes])));
  // The files were placed under a virtual root, which is removed from the paths in messages.
  const asUploaded = (message: string): string => message.replace(/^\//gm, "");
  try {
    const texts = files.flatMap(({ name, bytes, document }) =>
      document ? { name, text: decodeText(name, bytes) } : [],
    );
    if (options.name === undefined && options.format !== "csv") checkNamed(texts);
    const { documents, warnings, notes, renames } = await convert(texts, { ...options, env: {}, disk });
    return { documents, renames, warnings: [...notes, ...warnings].map(asUploaded) };
  } catch (error) {
    if (!(error instanceof ValidationError)) throw error;
    // Every reader starts its message with FILE:LINE.
    const [, path, line] = /^\/(.+?):(\d+):/.exec(error.message) ?? [];
    throw Object.assign(new ValidationError(asUploaded(error.message), { cause: error }), {
      place: path && { path, line: Number(line) },
    });
  }
}
