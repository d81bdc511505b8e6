import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { readDocuments } from "../../cli/input/read-documents.ts";

export function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), "drover-files-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

/** Returns the documents and the lines printed to standard error, or the error message if the input is refused. */
export async function readPath(path, options) {
  const warnings = [];
  const spy = vi.spyOn(process.stderr, "write").mockImplementation((line) => warnings.push(line.trim()));
  try {
    return { documents: await readDocuments({ file: [path], ...options }), warnings };
  } catch (error) {
    if (error.name !== "ValidationError") throw error;
    return { refusal: error.message.replaceAll(`${dirname(path)}/`, "") };
  } finally {
    spy.mockRestore();
  }
}

export const read = (content, options) => readPath(join(folderWith({ "f.yaml": content }), "f.yaml"), options);
