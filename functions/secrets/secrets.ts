import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Secrets, SecretUse } from "../../core/documents/workload/secrets.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { limits } from "../../core/util/limits.ts";
import { memoize, own } from "../../core/util/records.ts";
import type { Services } from "../services.ts";
import { keys, ranges } from "../store/keys.ts";
import type { Store } from "../store/store.ts";

/** KMS takes 4 KB at most, so it wraps a key and the key encrypts the value. All four are base64. */
type Envelope = { key: string; nonce: string; tag: string; data: string };

const cipher = "aes-256-gcm";
const fromBase64 = (text: string): Buffer => Buffer.from(text, "base64");

/** A version never changes, and one rotation sends it to a whole fleet. */
const openedBy = memoize(
  (_: Store) => new LRUCache<string, Promise<Buffer | undefined>>({ max: 500, ttl: 5 * 60_000 }),
);

async function open({ store, vault }: Services, { secret, version }: SecretUse): Promise<Buffer | undefined> {
  const envelope = (await store.table.get<Envelope>(keys.secret(secret, version)))?.body;
  if (!envelope) return undefined;
  const key = await vault.unwrap(fromBase64(envelope.key), { secret, version });
  const decipher = createDecipheriv(cipher, key, fromBase64(envelope.nonce)).setAuthTag(fromBase64(envelope.tag));
  return Buffer.concat([decipher.update(fromBase64(envelope.data)), decipher.final()]);
}

/** Gives nothing for a secret that has been deleted. */
export function readSecret(services: Services, use: SecretUse): Promise<Buffer | undefined> {
  const opened = openedBy(services.store);
  const value = opened.get(use.version) ?? open(services, use);
  opened.set(use.version, value, { noUpdateTTL: true });
  value.catch(() => opened.delete(use.version));
  return value;
}

/** Stores a value, which nothing refers to yet, and gives its version: the present one if the value is the same. */
export async function sealSecret(services: Services, secrets: Secrets, secret: string, value: Buffer): Promise<string> {
  if (value.length === 0) throw new ValidationError("the secret's value is empty");
  if (value.length > limits.secretBytes) throw new ValidationError("the secret's value is over the limit of 64 KiB");
  const snapshot = own(secrets, secret)?.version;
  if (snapshot && (await readSecret(services, { secret, version: snapshot }))?.equals(value)) return snapshot;

  const version = randomBytes(12).toString("hex");
  const { plain, wrapped } = await services.vault.newKey({ secret, version });
  const nonce = randomBytes(12);
  const encrypt = createCipheriv(cipher, plain, nonce);
  const data = Buffer.concat([encrypt.update(value), encrypt.final()]).toString("base64");
  const [key, tag] = [wrapped.toString("base64"), encrypt.getAuthTag().toString("base64")];
  await services.store.table.put(keys.secret(secret, version), {
    key,
    nonce: nonce.toString("base64"),
    tag,
    data,
  } satisfies Envelope);
  return version;
}

/** Earlier versions stay until then, as a draining or blocked device may still run one. */
export async function secretEraser({ store: { table } }: Services, secret: string): Promise<() => Promise<void>> {
  // Read before the deletion is committed, so that a value which is set just after it is not among them.
  const versions = await table.all(ranges.secret(secret));
  return async () => {
    for (const item of versions) await table.delete(item);
  };
}
