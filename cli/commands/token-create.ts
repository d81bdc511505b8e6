import { plural } from "../../core/util/text.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { Client } from "../client/client.ts";
import { parseProperties } from "../input/property-pairs.ts";
import { note, printValue } from "../output/print.ts";
import type { CommonOptions } from "../program/options.ts";

type Options = CommonOptions & { uses: number; ttl: number; device?: string; replace?: boolean; property?: string[] };

export async function run(options: Options): Promise<number> {
  const { uses, ttl: ttlMs, device, replace, property = [] } = options;
  const properties = parseProperties(property);
  const made = await (await Client.open(options)).call("tokens", { uses, ttlMs, device, replace, properties });
  if (options.output === "table") note(`valid for ${plural(made.uses, "device")} until ${made.expires}`);
  printValue(options.output, made, () => [made.token]);
  return exitCodes.done;
}
