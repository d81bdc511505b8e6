import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import writeFileAtomic from "write-file-atomic";
import { canonicalJson } from "../../core/util/digest.ts";
import { ValidationError } from "../../core/util/errors.ts";
import type { Vault } from "../../functions/services.ts";

/** The AES key wrap algorithm of RFC 3394, and its default initial value. */
const [wrap, initialValue] = ["aes256-wrap", Buffer.alloc(8, 0xa6)];

/** Emulates KMS with a master key that is stored in a file. */
export async function fileVault(path: string, isNew: boolean): Promise<Vault> {
  if (isNew) await writeFileAtomic(path, `${randomBytes(32).toString("hex")}\n`, { mode: 0o600 });
  const master = Buffer.from((await readFile(path, "utf8").catch(() => "")).trim(), "hex");
  if (master.length !== 32) throw new ValidationError(`${path} is missing or damaged; restore it from a backup`);
  const keyFor = (context: object): Buffer => Buffer.from(hkdfSync("sha256", master, "", canonicalJson(context), 32));

  return {
    async newKey(context) {
      const plain = randomBytes(32);
      const cipher = createCipheriv(wrap, keyFor(context), initialValue);
      return { plain, wrapped: Buffer.concat([cipher.update(plain), cipher.final()]) };
    },
    async unwrap(wrapped, context) {
      const decipher = createDecipheriv(wrap, keyFor(context), initialValue);
      return Buffer.concat([decipher.update(wrapped), decipher.final()]);
    },
  };
}
