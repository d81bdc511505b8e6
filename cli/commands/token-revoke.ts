import { exitCodes } from "../../core/exit-codes.ts";
import { decodeToken, tokenIdOf } from "../../core/protocol/enrolment.ts";
import { Client } from "../client.ts";
import type { CommonOptions } from "../options.ts";
import { printValue } from "../output/print.ts";

/** Takes the token itself too, as after a leak that is what one has. */
export async function run(options: CommonOptions, idOrToken: string): Promise<number> {
  const id = idOrToken.includes(".") ? tokenIdOf(decodeToken(idOrToken).secret) : idOrToken;
  const revoked = await (await Client.open(options)).call("tokens/revoke", { id });
  printValue(options.output, revoked, () => [`revoked ${id}; the devices that it enrolled stay enrolled`]);
  return exitCodes.done;
}
