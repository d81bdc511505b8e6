import "reflect-metadata";
import { randomUUID } from "node:crypto";
import { Pkcs10CertificateRequest } from "@peculiar/x509";
import { draftEdits } from "../core/change/draft.ts";
import { digestOfText } from "../core/digest.ts";
import { Refusal } from "../core/errors.ts";
import type { Device, Enrolment } from "../core/model/device.ts";
import { mergeFacts } from "../core/model/properties.ts";
import type { EnrollReply, EnrollRequest } from "../core/protocol/enrolment.ts";
import { enrolledThingName, thingName, topicsOf } from "../core/protocol/topics.ts";
import { matchesPattern } from "../core/wildcard.ts";
import { commit } from "./commit.ts";
import type { Services } from "./services.ts";
import { Fleet } from "./store/fleet.ts";
import { claimUse, Denied, readToken, type StoredToken, settleClaim } from "./tokens.ts";

/** The signature shows that the caller holds the key. */
async function keyDigestOf(csr: string): Promise<string> {
  try {
    const request = new Pkcs10CertificateRequest(csr);
    if (await request.verify()) return digestOfText(request.publicKey.toString("base64"));
  } catch {
    // Unreadable and badly signed get the same answer.
  }
  throw new Refusal("csr: is not a signed certificate request");
}

function checkAllowed(token: StoredToken, { name, enrolment, declaration }: Device): void {
  const make = `drover token create --device ${name}`;
  if (token.device !== undefined && !matchesPattern(token.device, name)) {
    throw new Denied(`the token is for ${token.device}, and not for ${name}`);
  }
  if (enrolment && !token.replace)
    throw new Denied(`${name} is already enrolled; to replace it, use "${make} --replace"`);
  if (declaration && token.device === undefined) {
    throw new Denied(`a Device document declares ${name}, so it needs a token of its own: "${make}"`);
  }
}

async function admit(services: Services, request: EnrollRequest, token: StoredToken, key: string): Promise<Enrolment> {
  const { name } = request;
  const thing = thingName(services.stack, name);
  const { id: certificateId } = await services.registry.issue(thing, request.csr);
  const enrolment = { certificateId, thing, key, at: services.now() };
  const edit = { name, enrolment, properties: token.properties, facts: mergeFacts({}, request.facts) };
  let recorded: Enrolment = enrolment;
  await commit(services, {
    id: randomUUID(),
    by: token.by,
    devices: [name],
    draft: (present) => {
      const device = present.device(name);
      // An earlier try of the same device may have got there meanwhile.
      recorded = device.enrolment?.key === key ? device.enrolment : enrolment;
      if (device.enrolment?.key === key) return draftEdits(present, []);
      checkAllowed(token, device);
      return draftEdits(present, [{ type: "enroll", ...edit }]);
    },
  });
  return recorded;
}

/**
 * A certificate becomes active only once it is on record as the device's, so no failure leaves a stray one that works.
 * A device that asks again with the same key gets the same certificate.
 */
export async function enroll(services: Services, request: EnrollRequest): Promise<EnrollReply> {
  const { name, secret } = request;
  const token = await readToken(services, secret);
  const claim = { name, key: await keyDigestOf(request.csr) };
  const { device } = await (await Fleet.read(services.store)).device(name);

  let enrolment = device.enrolment?.key === claim.key ? device.enrolment : undefined;
  try {
    if (!enrolment) {
      checkAllowed(token, device);
      await claimUse(services, secret, claim);
      enrolment = await admit(services, request, token, claim.key);
    }
  } finally {
    await settleClaim(services, secret, claim);
  }

  const { pem } = await services.registry.activate(enrolment.certificateId);
  const clientId = enrolledThingName(services.stack, name, enrolment);
  return {
    certificate: pem,
    broker: await services.registry.endpoint(),
    clientId,
    topics: topicsOf(services.stack, clientId),
  };
}
