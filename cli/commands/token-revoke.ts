import { computeTokenId, decodeToken } from "../../core/protocol/enrollment.ts";
import { exitCodes } from "../../terminal/exit-codes.ts";
import { Client } from "../client/client.ts";
import { printValue } from "../output/print.ts";
import type { CommonOptions } from "../program/options.ts";

/** Also accepts the token itself, because after a leak that is what the operator has. */
export async function run(options: CommonOptions, idOrToken: string): Promise<number> {
  const id = idOrToken.includes(".") ? computeTokenId(decodeToken(idOrToken).secret) : idOrToken;
  const revoked = await (await Client.open(options)).call("tokens/revoke", { id });
  printValue(options.output, revoked, () => [`revoked ${id}; the devices that it enrolled stay enrolled`]);
  return exitCodes.done;
}
