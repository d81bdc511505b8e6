import { once } from "node:events";
import { mkdir, realpath } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { digestText } from "../../core/util/digest.ts";
import { ValidationError } from "../../core/util/errors.ts";

/** The lock is an abstract socket. The kernel releases it when the process exits, so it can never be stale. */
async function getSocketName(path: string): Promise<string> {
  return `\0drover-agent:${digestText(await realpath(path))}`;
}

export async function lockDirectory(path: string): Promise<void> {
  await mkdir(path, { recursive: true, mode: 0o700 }).catch((error: NodeJS.ErrnoException) => {
    throw new ValidationError(`${path} cannot be used as the state directory: ${error.code}`);
  });
  const server = createServer((socket) => socket.destroy()).listen(await getSocketName(path));
  await once(server.unref(), "listening").catch((error: NodeJS.ErrnoException) => {
    throw error.code === "EADDRINUSE" ? new ValidationError(`another drover-agent is using ${path}`) : error;
  });
}

export async function isLocked(path: string): Promise<boolean> {
  try {
    const socket = connect(await getSocketName(path));
    await once(socket, "connect");
    socket.destroy();
    return true;
  } catch {
    return false;
  }
}
