import { readFile, rm } from "node:fs/promises";
import { decodeToken } from "../../core/protocol/enrollment.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { checkName } from "../../core/validation/names.ts";
import { readFacts } from "../host/facts.ts";
import { computeMachineId, type NameSource, nameFrom } from "../host/hardware.ts";
import { log } from "../host/log.ts";
import { type Identity, type PendingEnrollment, readOrDrop, type StateDirectory } from "../state/state-directory.ts";
import { makeKey } from "./key.ts";
import { requestEnrollment } from "./request.ts";

export type EnrollmentOptions = {
  state: string;
  name?: string;
  nameFrom?: NameSource;
  token?: string;
  tokenFile?: string;
};

async function tokenOf({ token, tokenFile }: EnrollmentOptions): Promise<string> {
  if (token !== undefined) return token;
  if (tokenFile === undefined) throw new ValidationError("give --token or --token-file");
  return readFile(tokenFile, "utf8").catch((error: NodeJS.ErrnoException) => {
    throw new ValidationError(`${tokenFile} cannot be read: ${error.code}`);
  });
}

/** Checks the options. A name that comes from the hardware is left open, as this may not be the hardware. */
export async function parseEnrollmentOptions(options: EnrollmentOptions): Promise<PendingEnrollment> {
  const name = options.name ?? (options.nameFrom && { from: options.nameFrom });
  if (name === undefined) throw new ValidationError("give --name or --name-from");
  if (typeof name === "string") checkName(name);
  const token = (await tokenOf(options)).trim();
  decodeToken(token);
  return { name, token };
}

export async function enroll(state: StateDirectory, pendingEnrollment: PendingEnrollment): Promise<Identity> {
  const name =
    typeof pendingEnrollment.name === "string" ? pendingEnrollment.name : nameFrom(pendingEnrollment.name.from);
  const token = decodeToken(pendingEnrollment.token);
  const machine = computeMachineId(state.path);
  let key = await readOrDrop(state.pendingKey, log);
  // A key that was made before the disk was cloned is no secret of this machine's.
  if (key?.machine !== machine) {
    key = { ...(await makeKey()), machine };
    await state.pendingKey.write(key);
  }
  const reply = await requestEnrollment(token, { secret: token.secret, name, csr: key.csr, facts: await readFacts() });
  // A target from an earlier identity has a revision that means nothing under this one.
  await rm(state.target.path, { force: true });
  const identity = { ...reply, name, privateKey: key.privateKey };
  await state.identity.write(identity);
  await Promise.all([state.pendingKey, state.pendingEnrollment].map(({ path }) => rm(path, { force: true })));
  return identity;
}
