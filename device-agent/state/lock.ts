import { once } from "node:events";
import { mkdir, stat } from "node:fs/promises";
import { createServer } from "node:net";
import { Refusal } from "../../core/errors.ts";

/** An abstract socket is held for exactly as long as the process lives, so no stale lock is ever left. */
export async function lockDirectory(path: string): Promise<void> {
  await mkdir(path, { recursive: true, mode: 0o700 });
  const { dev, ino } = await stat(path);
  const server = createServer((socket) => socket.destroy()).listen(`\0drover-agent:${dev}:${ino}`);
  await once(server.unref(), "listening").catch((error: NodeJS.ErrnoException) => {
    throw error.code === "EADDRINUSE" ? new Refusal(`another drover-agent is using ${path}`) : error;
  });
}
