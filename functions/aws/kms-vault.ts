import { DecryptCommand, GenerateDataKeyCommand, type KMSClient } from "@aws-sdk/client-kms";
import type { Vault } from "../services.ts";

function bytes(answer: Uint8Array | undefined): Buffer {
  if (!answer) throw new Error("KMS returned no key");
  return Buffer.from(answer);
}

export function kmsVault(client: KMSClient, KeyId: string): Vault {
  return {
    async newKey(EncryptionContext) {
      const made = await client.send(new GenerateDataKeyCommand({ KeyId, KeySpec: "AES_256", EncryptionContext }));
      return { plain: bytes(made.Plaintext), wrapped: bytes(made.CiphertextBlob) };
    },
    async unwrap(CiphertextBlob, EncryptionContext) {
      return bytes((await client.send(new DecryptCommand({ KeyId, CiphertextBlob, EncryptionContext }))).Plaintext);
    },
  };
}
