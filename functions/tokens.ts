import { createHash, randomBytes } from "node:crypto";
import type { RequestOf } from "../core/api.ts";
import type { Properties } from "../core/model/properties.ts";
import type { Services } from "./services.ts";
import { keys } from "./store/keys.ts";
import type { Key } from "./store/table.ts";

/** Stored under the hash of its secret. */
export type StoredToken = {
  by: string;
  expiresAt: number;
  uses: number;
  used: number;
  /** Enrolments that hold a use and have not finished, so that trying again takes no second one. */
  claims: string[];
  device?: string;
  replace: boolean;
  properties: Properties;
};

/** The token does not allow this. */
export class Denied extends Error {
  override name = "Denied";
}

const keyOf = (secret: string): Key => keys.token(createHash("sha256").update(secret).digest("hex"));

export async function createToken(
  { store, now }: Services,
  { uses = 1, ttlMs, device, replace = false, properties = {} }: RequestOf<"tokens">,
  by: string,
): Promise<{ secret: string; token: StoredToken }> {
  const secret = randomBytes(24).toString("base64url");
  const token: StoredToken = { by, expiresAt: now() + ttlMs, uses, used: 0, claims: [], device, replace, properties };
  await store.table.put(keyOf(secret), token);
  return { secret, token };
}

function known(token: StoredToken | undefined): StoredToken {
  if (!token) throw new Denied("this control plane does not know the token");
  return token;
}

export async function readToken({ store }: Services, secret: string): Promise<StoredToken> {
  return known((await store.table.get<StoredToken>(keyOf(secret)))?.body);
}

export async function claimUse({ store, now }: Services, secret: string, claim: string): Promise<void> {
  await store.table.update<StoredToken>(keyOf(secret), (stored) => {
    const token = known(stored);
    if (token.expiresAt <= now()) throw new Denied(`the token expired at ${new Date(token.expiresAt).toISOString()}`);
    if (token.claims.includes(claim)) return token;
    if (token.used >= token.uses) throw new Denied(`the token is used up: it was made with --uses ${token.uses}`);
    return { ...token, used: token.used + 1, claims: [...token.claims, claim] };
  });
}

export async function endClaim(
  { store }: Services,
  secret: string,
  claim: string,
  end: "spent" | "returned",
): Promise<void> {
  await store.table.update<StoredToken>(keyOf(secret), (stored) => {
    const token = known(stored);
    if (!token.claims.includes(claim)) return token;
    return {
      ...token,
      used: token.used - Number(end === "returned"),
      claims: token.claims.filter((other) => other !== claim),
    };
  });
}

/** In a pattern, `*` stands for any text. */
export function matchesPattern(pattern: string, name: string): boolean {
  const [first = "", ...rest] = pattern.split("*");
  const last = rest.pop();
  if (last === undefined) return name === first;
  let offset = name.startsWith(first) ? first.length : -1;
  for (const part of rest) {
    const found = offset < 0 ? -1 : name.indexOf(part, offset);
    offset = found < 0 ? -1 : found + part.length;
  }
  return offset >= 0 && name.slice(offset).endsWith(last);
}
