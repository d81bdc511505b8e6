import { resolve } from "node:path";
import { errorMessage } from "../../core/util/errors.ts";
import { mapValues } from "../../core/util/records.ts";
import { resolveAddress } from "../../local/network/address.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { saveContext } from "../client/context.ts";
import { note, print, warn } from "../output/print.ts";

function logAs(level: string): (message: string, fields: Record<string, unknown>) => void {
  return (message, fields) => {
    const plain = mapValues(fields, (value) => (value instanceof Error ? value.stack : value));
    note(`${new Date().toISOString()} ${level}: ${message} ${JSON.stringify(plain)}`);
  };
}

export async function run({
  data,
  port,
  listen,
  advertise,
}: {
  data: string;
  port: number;
  listen?: string;
  advertise?: string;
}): Promise<number> {
  // The AWS SDK only talks to dynalite here, so its notice about Node versions is of no use.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const { startControlPlane } = await import("../../local/server.ts");
  const { url, context } = await startControlPlane(resolve(data), resolveAddress(listen, advertise), port, {
    warn: logAs("warning"),
    error: logAs("error"),
  });
  await saveContext(context).catch((error) =>
    warn(`could not save the context as the default: ${errorMessage(error)}`),
  );
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(exitCodes.done));
  print([`ready at ${url}; the context is ${context}`]);
  return exitCodes.done;
}
