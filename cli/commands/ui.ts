import { join } from "node:path";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { readContext } from "../client/context.ts";
import { httpsTransport } from "../client/transport.ts";
import { hasDesktop, openBrowser } from "../console-server/browser.ts";
import { startConsole } from "../console-server/server.ts";
import { printValue } from "../output/print.ts";
import type { CommonOptions } from "../program/options.ts";

/** The path is relative to `dist/chunks`, where this file is after the build. */
const assets = join(import.meta.dirname, "../console");

export async function run(options: CommonOptions & { port?: number; open: boolean }): Promise<number> {
  const { url, oneTimeUrl } = await startConsole(
    httpsTransport(await readContext(options.context)),
    assets,
    options.port,
  );
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(exitCodes.done));
  printValue(options.output, { url }, () => [`ready at ${url}`]);
  if (options.open && hasDesktop(process.stdout.isTTY, process.platform, process.env)) openBrowser(oneTimeUrl());
  return exitCodes.done;
}
