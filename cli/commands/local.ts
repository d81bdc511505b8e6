import { resolve } from "node:path";
import { errorMessage } from "../../core/util/errors.ts";
import { mapValues } from "../../core/util/records.ts";
import { explainFullDisk } from "../../local/full-disk.ts";
import { resolveAddress } from "../../local/network/address.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { saveContext } from "../client/context.ts";
import { note, print, warn } from "../output/print.ts";

type Options = { data: string; port: number; listen?: string; advertise?: string };

function createLogger(level: string, folder: string): (message: string, fields: Record<string, unknown>) => void {
  return (message, fields) => {
    const plain = mapValues(fields, (value) =>
      value instanceof Error ? (explainFullDisk(value, folder) ?? value.stack) : value,
    );
    note(`${new Date().toISOString()} ${level}: ${message} ${JSON.stringify(plain)}`);
  };
}

function exitIfDiskIsFull(error: unknown, folder: string): void {
  const cause = explainFullDisk(error, folder);
  if (!cause) return;
  note(`error: ${cause}; free some space, and run "drover local" again`);
  process.exit(exitCodes.failed);
}

export async function run({ data, port, listen, advertise }: Options): Promise<number> {
  const folder = resolve(data);
  // Dynalite throws storage errors from its callbacks, where nothing can catch them. The process has to exit then,
  // because LevelDB's log is not safe to append to after a failed write. Any other error still crashes with its stack.
  process.on("uncaughtExceptionMonitor", (error) => exitIfDiskIsFull(error, folder));
  // The AWS SDK only talks to dynalite here, so its warning about Node versions does not apply.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const { startControlPlane } = await import("../../local/server.ts");
  const log = { warn: createLogger("warning", folder), error: createLogger("error", folder) };
  const { url, context } = await startControlPlane(folder, resolveAddress(listen, advertise), port, log).catch(
    (error: unknown) => {
      exitIfDiskIsFull(error, folder);
      throw error;
    },
  );
  await saveContext(context).catch((error) =>
    warn(`could not save the context as the default: ${errorMessage(error)}`),
  );
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(exitCodes.done));
  print([`ready at ${url}; the context is ${context}`]);
  return exitCodes.done;
}
