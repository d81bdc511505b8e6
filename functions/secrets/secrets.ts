import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { LRUCache } from "lru-cache";
import { DeviceError } from "../../core/catalog/device-error.ts";
import type { Snapshot } from "../../core/change/pending-change.ts";
import type { SecretUse } from "../../core/documents/workload/secrets.ts";
import { ValidationError } from "../../core/util/errors.ts";
import { decode } from "../../core/util/json.ts";
import { limits } from "../../core/util/limits.ts";
import { memoize, own } from "../../core/util/records.ts";
import { asDeviceError } from "../service-errors.ts";
import type { Services } from "../services.ts";
import { DamagedItemError } from "../store/item-kind.ts";
import { itemKinds } from "../store/items.ts";
import { keys, ranges } from "../store/keys.ts";
import { readThrough } from "../store/read-through.ts";
import type { Store } from "../store/store.ts";

const cipher = "aes-256-gcm";
const fromBase64 = (text: string): Buffer => Buffer.from(text, "base64");

/** A version is immutable, and one rotation sends it to a whole fleet, so it is decrypted once and cached. */
const valueCache = memoize(
  (_: Store) => new LRUCache<string, Promise<Buffer | undefined>>({ max: 500, ttl: 5 * 60_000 }),
);

async function decrypt({ store, vault }: Services, { secret, version }: SecretUse): Promise<Buffer | undefined> {
  const unreadable = asDeviceError("SecretUnreadable", `the secret ${secret} cannot be decrypted`);
  const item = await store.table.get(keys.secret(secret, version)).catch((error) => {
    if (error instanceof DamagedItemError) unreadable(error);
    throw error;
  });
  if (!item) return undefined;
  const { key, nonce, tag, data } = item.body;
  try {
    const dataKey = await vault.unwrap(fromBase64(key), { secret, version });
    const decipher = createDecipheriv(cipher, dataKey, fromBase64(nonce)).setAuthTag(fromBase64(tag));
    return Buffer.concat([decipher.update(fromBase64(data)), decipher.final()]);
  } catch (error) {
    return unreadable(error);
  }
}

/** Returns undefined if the secret has been deleted, and throws a DeviceError if it cannot be decrypted. */
export function readSecret(services: Services, use: SecretUse): Promise<Buffer | undefined> {
  return readThrough(valueCache(services.store), use.version, () => decrypt(services, use));
}

async function hasValue(services: Services, use: SecretUse, value: Buffer): Promise<boolean> {
  try {
    return (await readSecret(services, use))?.equals(value) ?? false;
  } catch (error) {
    // Setting a secret again is how an operator repairs one that cannot be decrypted.
    if (error instanceof DeviceError) return false;
    throw error;
  }
}

/**
 * Stores a value for the change that follows `snapshot`, and returns its version. If the value is the current one, it
 * returns the current version, so that nothing restarts.
 */
export async function sealSecret(
  services: Services,
  snapshot: Snapshot,
  secret: string,
  value: Buffer,
): Promise<string> {
  if (value.length === 0) throw new ValidationError("the secret's value is empty");
  if (value.length > limits.secretBytes) throw new ValidationError("the secret's value is over the limit of 64 KiB");
  const current = own(snapshot.catalog.secrets, secret)?.version;
  if (current && (await hasValue(services, { secret, version: current }, value))) return current;

  const version = randomBytes(12).toString("hex");
  const { plain, wrapped } = await services.vault.newKey({ secret, version });
  const nonce = randomBytes(12);
  const encrypt = createCipheriv(cipher, plain, nonce);
  const data = Buffer.concat([encrypt.update(value), encrypt.final()]);
  const envelope = {
    key: wrapped.toString("base64"),
    nonce: nonce.toString("base64"),
    tag: encrypt.getAuthTag().toString("base64"),
    data: data.toString("base64"),
  };
  await services.store.table.put(keys.secret(secret, version), { ...envelope, change: snapshot.head + 1 });
  return version;
}

/**
 * Erases the versions from before a secret's deletion. Old versions are kept until then, because a draining or blocked
 * device may still use one. A version for a later change belongs to a new secret of the same name, and must stay.
 */
export async function eraseSecret({ store: { table } }: Services, secret: string, deletedIn: number): Promise<void> {
  for (const raw of await table.allRaw(ranges.secret(secret))) {
    const change = decode(itemKinds.secret.schema, raw.text ?? "")?.change ?? 0;
    if (change <= deletedIn) await table.delete(raw);
  }
}
