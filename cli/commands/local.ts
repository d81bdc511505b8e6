import { resolve } from "node:path";
import { messageOf } from "../../core/errors.ts";
import { exitCodes } from "../../core/exit-codes.ts";
import { mapValues } from "../../core/records.ts";
import { addressOf } from "../../local/address.ts";
import { saveContext } from "../context.ts";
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
  const { startControlPlane } = await import("../../local/control-plane.ts");
  const { url, context } = await startControlPlane(resolve(data), addressOf(listen, advertise), port, {
    warn: logAs("warning"),
    error: logAs("error"),
  });
  await saveContext(context).catch((error) => warn(`could not save the context as the default: ${messageOf(error)}`));
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(exitCodes.done));
  print([`ready at ${url}; the context is ${context}`]);
  return exitCodes.done;
}
