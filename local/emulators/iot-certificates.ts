import { createHash, X509Certificate } from "node:crypto";
import { mkdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Certificate } from "../../functions/services.ts";
import { writePrivate } from "../data-folder.ts";
import { type Credential, signRequest } from "../pki/authority.ts";

type Issued = { thing: string; pem: string; status: "inactive" | "active" | "revoked" };

/** Computes the ID in the same way as IoT Core. */
export function certificateId(der: Buffer): string {
  return createHash("sha256").update(der).digest("hex");
}

/** Emulates IoT Core's registry with one file per certificate, which names the thing that it may connect as. */
export class Certificates {
  constructor(
    private readonly folder: string,
    private readonly authority: Credential,
  ) {}

  async issue(thing: string, csr: string): Promise<Certificate> {
    const pem = await signRequest(this.authority, csr);
    const id = certificateId(new X509Certificate(pem).raw);
    await mkdir(this.folder, { recursive: true });
    await writePrivate(this.#path(id), { thing, pem, status: "inactive" } satisfies Issued);
    return { id, pem };
  }

  async activate(id: string): Promise<Certificate> {
    const issued = await this.#read(id);
    if (!issued) throw new Error(`${this.#path(id)} is missing`);
    if (issued.status === "inactive") await writePrivate(this.#path(id), { ...issued, status: "active" });
    return { id, pem: issued.pem };
  }

  async revoke(id: string): Promise<void> {
    const issued = await this.#read(id);
    if (issued) await writePrivate(this.#path(id), { ...issued, status: "revoked" });
  }

  remove(id: string): Promise<void> {
    return rm(this.#path(id), { force: true });
  }

  async isAttached(id: string, thing: string): Promise<boolean> {
    const issued = await this.#read(id);
    return issued?.status === "active" && issued.thing === thing;
  }

  #path(id: string): string {
    return join(this.folder, `${id}.json`);
  }

  async #read(id: string): Promise<Issued | undefined> {
    try {
      return JSON.parse(await readFile(this.#path(id), "utf8")) as Issued;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
      throw error;
    }
  }
}
