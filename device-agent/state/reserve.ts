/**
 * Reserves disk space, so that a device with a full disk can still store the spec that frees it.
 *
 * The reserve is a directory of equally sized files, called pieces. A write that finds the disk full overwrites one
 * piece in place and renames it to its destination, and the file that it replaces becomes a piece. No space is freed in
 * between, because whatever is filling the disk would take it first.
 */
import { randomBytes, randomUUID } from "node:crypto";
import { constants } from "node:fs";
import { link, mkdir, open, readdir, rename, rm, statfs } from "node:fs/promises";
import { dirname, join } from "node:path";
import pLimit from "p-limit";
import { syncFolder } from "./sync-folder.ts";

const pieceBytes = 128 * 1024;
export const reservePieces = 32;
const piecesForPodman = 4;

/** Writes in place, so that the file keeps the disk blocks that it already has. */
async function overwrite(path: string, content: Buffer): Promise<void> {
  const file = await open(path, constants.O_WRONLY | constants.O_CREAT, 0o600);
  try {
    await file.writeFile(content);
    await file.truncate(content.length);
    await file.sync();
  } finally {
    await file.close();
  }
}

export class Reserve {
  readonly #serialize = pLimit(1);

  constructor(private readonly folder: string) {}

  /** Adds missing pieces, but leaves at least as much space free as the reserve occupies. It never rejects. */
  refill(): Promise<void> {
    return this.#serialize(async () => {
      await mkdir(this.folder, { recursive: true, mode: 0o700 });
      for (let count = (await this.#pieces()).length; count < reservePieces; count++) {
        const { bavail, bsize } = await statfs(this.folder);
        if (bavail * bsize < (count + 2) * pieceBytes) return;
        await this.#addPiece();
      }
    }).catch(() => {});
  }

  /** Replaces a JSON file atomically. Returns false if that would leave fewer than `piecesToKeep`. */
  write(path: string, json: string, piecesToKeep: number): Promise<boolean> {
    return this.#serialize(async () => {
      const pieces = await this.#pieces();
      const needed = Math.ceil(Buffer.byteLength(json) / pieceBytes);
      const [piece, ...others] = pieces.slice(0, needed);
      if (!piece || pieces.length - needed < piecesToKeep) return false;
      const padded = Buffer.alloc(Math.max(Buffer.byteLength(json), pieceBytes), " ");
      padded.write(json);
      // The replaced file waits outside the reserve, so that a crash cannot leave a piece that is still the live file.
      const replaced = `${this.folder}.replaced`;
      try {
        for (const spare of [replaced, ...others]) await rm(spare, { force: true });
        await overwrite(piece, padded);
        await link(path, replaced).catch(() => {});
        await rename(piece, path);
        await syncFolder(dirname(path));
        await this.#addPiece(replaced).catch(() => {});
      } finally {
        // Either file may contain secrets.
        for (const leftover of [piece, replaced]) await rm(leftover, { force: true });
      }
      return true;
    });
  }

  /** Frees some space for podman, which has to write in order to remove a container. */
  release(): Promise<void> {
    return this.#serialize(async () => {
      for (const piece of (await this.#pieces()).slice(0, piecesForPodman)) await rm(piece, { force: true });
    });
  }

  async #pieces(): Promise<string[]> {
    return (await readdir(this.folder).catch(() => [])).map((name) => join(this.folder, name));
  }

  async #addPiece(path = `${this.folder}.new`): Promise<void> {
    try {
      // The bytes are random because some file systems compress data.
      await overwrite(path, randomBytes(pieceBytes));
      await rename(path, join(this.folder, randomUUID()));
    } finally {
      await rm(path, { force: true });
    }
  }
}
