import { inputLimit, limits } from "../core/util/limits.ts";
import type { Upload } from "./protocol.ts";

export async function uploadOf(path: string, content: Blob, document: boolean): Promise<Upload> {
  const bytes = new Uint8Array(await content.arrayBuffer());
  return { path, document, data: btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")) };
}

type Found = [path: string, file: File];

async function filesIn(entry: FileSystemEntry): Promise<Found[]> {
  if (entry.isFile)
    return [[entry.fullPath.slice(1), await new Promise((...ends) => (entry as FileSystemFileEntry).file(...ends))]];
  const found: Found[] = [];
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  while (entry.name !== ".git" && entry.name !== "node_modules") {
    const batch = await new Promise<FileSystemEntry[]>((...ends) => reader.readEntries(...ends));
    if (batch.length === 0) break;
    for (const inner of batch) found.push(...(await filesIn(inner)));
  }
  return found;
}

/** A dropped folder comes with all that is in it. */
export async function droppedFiles({ items }: DataTransfer): Promise<Found[]> {
  const found = [...items].map((item): Found[] | Promise<Found[]> => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? filesIn(entry) : file ? [[file.name, file]] : [];
  });
  return (await Promise.all(found)).flat();
}

/** YAML and JSON at the top are taken for documents, and the rest for what those name. */
export async function uploadsOf(files: Found[]): Promise<Upload[]> {
  if (files.reduce((sum, [, { size }]) => sum + size, 0) > limits.inputBytes)
    throw new Error(`the files are over the limit of ${inputLimit}`);
  const isDocument = (path: string): boolean =>
    /^([^/]+\/)?[^./][^/]*\.(ya?ml|json)$/.test(path) && !path.endsWith("hzn.json");
  return Promise.all(files.map(([path, file]) => uploadOf(path, file, isDocument(path))));
}
