import { readFile, rm } from "node:fs/promises";
import { Refusal } from "../../core/errors.ts";
import { checkName } from "../../core/model/scalars.ts";
import { decodeToken } from "../../core/protocol/enrolment.ts";
import { type NameSource, nameFrom } from "../device-name.ts";
import { makeKey } from "../enrolment-key.ts";
import { readFacts } from "../facts.ts";
import { log } from "../log.ts";
import { requestEnrolment } from "../request-enrolment.ts";
import { lockDirectory } from "../state/lock.ts";
import { readOrDrop, stateDirectory } from "../state/state-directory.ts";

export type EnrollOptions = { state: string; name?: string; nameFrom?: NameSource; token?: string; tokenFile?: string };

async function tokenText({ token, tokenFile }: EnrollOptions): Promise<string> {
  if (token !== undefined) return token;
  if (tokenFile === undefined) throw new Refusal("give --token or --token-file");
  return readFile(tokenFile, "utf8").catch((error: NodeJS.ErrnoException) => {
    throw new Refusal(`${tokenFile} cannot be read: ${error.code}`);
  });
}

export async function enroll(options: EnrollOptions): Promise<void> {
  const state = stateDirectory(options.state);
  const enrolled = await state.identity.read();
  if (enrolled) return console.log(`already enrolled as ${enrolled.name}`);

  const name = options.name ?? (options.nameFrom && nameFrom(options.nameFrom));
  if (name === undefined) throw new Refusal("give --name or --name-from");
  checkName(name);
  const token = decodeToken(await tokenText(options));
  await lockDirectory(options.state);

  const key = (await readOrDrop(state.pendingKey, log)) ?? (await makeKey());
  await state.pendingKey.write(key);
  const reply = await requestEnrolment(token, { secret: token.secret, name, csr: key.csr, facts: await readFacts() });
  // A target from an earlier identity has a revision that means nothing under this one.
  await rm(state.target.path, { force: true });
  await state.identity.write({ ...reply, name, privateKey: key.privateKey });
  await rm(state.pendingKey.path);
  console.log(`enrolled as ${name}`);
}
