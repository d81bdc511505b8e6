import { statfsSync } from "node:fs";
import { errorMessage } from "../core/util/errors.ts";

/** LevelDB rewrites its log, which holds up to 4 MB, whenever it opens a database. */
const bytesToOpenDatabase = 8 * 1024 * 1024;

function isNearlyFull(folder: string): boolean {
  try {
    const { bavail, bsize, files, ffree } = statfsSync(folder);
    return bavail * bsize < bytesToOpenDatabase || (files > 0 && ffree === 0);
  } catch {
    return false;
  }
}

/** Returns a message for the user if `error` was caused by a full disk under the data folder. */
export function explainFullDisk(error: unknown, folder: string): string | undefined {
  // LevelDB passes on only the operating system's text, and dynalite drops even that when the database fails to open.
  const message = errorMessage(error);
  const isFull =
    /ENOSPC|EDQUOT|no space left on device|quota exceeded/i.test(message) ||
    (message === "Database is closed" && isNearlyFull(folder));
  return isFull ? `the disk that holds ${folder} is full` : undefined;
}
