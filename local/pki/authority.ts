import "reflect-metadata";
import { createPrivateKey, KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";

/** A certificate and its key, both in PEM. */
export type Credential = { cert: string; key: string };

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const authorityName = "CN=Drover local authority";

/** Certificates are valid from 1970, for gateways that boot without a clock. They are revoked instead of expiring. */
const validity = { notBefore: new Date(0), notAfter: new Date("2099-12-31") };

async function newKeys(): Promise<{ keys: CryptoKeyPair; key: string }> {
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }).toString();
  return { keys: keys as CryptoKeyPair, key };
}

async function sign(
  authority: Credential,
  name: string,
  publicKey: CryptoKey | x509.PublicKey,
  extensions: x509.Extension[],
): Promise<string> {
  const der = createPrivateKey(authority.key).export({ type: "pkcs8", format: "der" });
  const signingKey = (await webcrypto.subtle.importKey("pkcs8", der, algorithm, false, ["sign"])) as CryptoKey;
  const certificate = await x509.X509CertificateGenerator.create({
    ...validity,
    subject: [{ CN: [name] }],
    issuer: authorityName,
    publicKey,
    signingKey,
    signingAlgorithm: algorithm,
    extensions: [new x509.BasicConstraintsExtension(false), ...extensions],
  });
  return certificate.toString("pem");
}

export async function makeAuthority(): Promise<Credential> {
  const { keys, key } = await newKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...validity,
    name: authorityName,
    keys,
    signingAlgorithm: algorithm,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
  });
  return { cert: certificate.toString("pem"), key };
}

export async function makeServerCredential(authority: Credential, ...hosts: string[]): Promise<Credential> {
  const { keys, key } = await newKeys();
  const cert = await sign(authority, "Drover local", keys.publicKey, [
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    new x509.SubjectAlternativeNameExtension(
      hosts.map((value) => ({ type: isIP(value) ? "ip" : "dns", value }) as const),
    ),
  ]);
  return { cert, key };
}

/** Signs a certificate for client authentication only, so that a device cannot impersonate the control plane. */
export function signRequest(authority: Credential, csr: string): Promise<string> {
  return sign(authority, "Drover device", new x509.Pkcs10CertificateRequest(csr).publicKey, [
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth]),
  ]);
}
