import "reflect-metadata";
import { randomUUID } from "node:crypto";
import { Pkcs10CertificateRequest } from "@peculiar/x509";
import { draftEdits } from "../core/change/draft.ts";
import { digestOfText } from "../core/digest.ts";
import { Refusal } from "../core/errors.ts";
import type { Device } from "../core/model/device.ts";
import { mergeFacts } from "../core/model/properties.ts";
import type { EnrollReply, EnrollRequest } from "../core/protocol/enrolment.ts";
import { thingName, topicsOf } from "../core/protocol/topics.ts";
import { commit } from "./commit.ts";
import type { Certificate, Services } from "./services.ts";
import { Fleet } from "./store/fleet.ts";
import { claimUse, Denied, endClaim, matchesPattern, readToken, type StoredToken } from "./tokens.ts";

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

async function admit(
  services: Services,
  request: EnrollRequest,
  token: StoredToken,
  key: string,
): Promise<Certificate> {
  const { name } = request;
  const certificate = await services.registry.issue(thingName(services.stack, name), request.csr);
  const enrolment = { certificateId: certificate.id, key, at: services.now() };
  const edit = { name, enrolment, properties: token.properties, facts: mergeFacts({}, request.facts) };
  try {
    await commit(services, {
      id: randomUUID(),
      by: token.by,
      devices: [name],
      draft: (present) => {
        checkAllowed(token, present.device(name));
        return draftEdits(present, [{ type: "enroll", ...edit }]);
      },
    });
  } catch (error) {
    // After any other error the commit may have gone through, and then the certificate is the device's.
    if (error instanceof Denied || error instanceof Refusal) await services.registry.revoke(certificate.id);
    throw error;
  }
  return certificate;
}

/** A device that asks again with the same key, because it never got the answer, gets the same certificate. */
export async function enroll(services: Services, request: EnrollRequest): Promise<EnrollReply> {
  const { name, secret } = request;
  const token = await readToken(services, secret);
  const key = await keyDigestOf(request.csr);
  const claim = `${name} ${key}`;
  const { device } = await (await Fleet.read(services.store)).device(name);

  let certificate: Certificate;
  if (device.enrolment?.key === key) certificate = await services.registry.certificate(device.enrolment.certificateId);
  else {
    checkAllowed(token, device);
    await claimUse(services, secret, claim);
    certificate = await admit(services, request, token, key).catch(async (error) => {
      if (error instanceof Denied || error instanceof Refusal) await endClaim(services, secret, claim, "returned");
      throw error;
    });
  }
  await endClaim(services, secret, claim, "spent");

  const clientId = thingName(services.stack, name);
  const broker = await services.registry.endpoint();
  return { certificate: certificate.pem, broker, clientId, topics: topicsOf(services.stack, clientId) };
}
