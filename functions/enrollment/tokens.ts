import { randomBytes } from "node:crypto";
import type { RequestOf, TokenView } from "../../core/api/schemas.ts";
import type { Properties } from "../../core/documents/properties.ts";
import { digestToken, tokenIdLength } from "../../core/protocol/enrollment.ts";
import { ValidationError } from "../../core/util/errors.ts";
import type { Services } from "../services.ts";
import type { Key } from "../store/attributes.ts";
import { Fleet } from "../store/fleet.ts";
import { keys, ranges } from "../store/keys.ts";
import type { Item } from "../store/table.ts";

/** An enrolment that holds a use and has not finished, so that trying again takes no second one. */
export type Claim = { name: string; key: string };

/** Stored under the hash of its secret. */
export type StoredToken = {
  by: string;
  expiresAt: number;
  uses: number;
  used: number;
  claims: (Claim & { at: number })[];
  device?: string;
  replace: boolean;
  properties: Properties;
};

/** The token does not allow this. */
export class ForbiddenError extends Error {
  override name = "ForbiddenError";
}

/** Twice as long as a function can run. */
const claimLastsMs = 60_000;

const keyOf = (secret: string): Key => keys.token(digestToken(secret));
const isSame = (a: Claim, b: Claim): boolean => a.name === b.name && a.key === b.key;

function viewOf({ key, body }: Pick<Item<StoredToken>, "key" | "body">): TokenView {
  const { by, expiresAt, uses, used, device = null, replace, properties } = body;
  return {
    id: key.sk.slice(0, tokenIdLength),
    expires: new Date(expiresAt).toISOString(),
    uses,
    used,
    device,
    replace,
    properties,
    by,
  };
}

export async function createToken(
  { store, now }: Services,
  { uses = 1, ttlMs, device, replace = false, properties = {} }: RequestOf<"tokens">,
  by: string,
): Promise<{ secret: string; view: TokenView }> {
  const secret = randomBytes(24).toString("base64url");
  const body: StoredToken = { by, expiresAt: now() + ttlMs, uses, used: 0, claims: [], device, replace, properties };
  await store.table.put(keyOf(secret), body);
  return { secret, view: viewOf({ key: keyOf(secret), body }) };
}

/** Those that have not expired. */
export async function listTokens(
  { store, now }: Services,
  page?: string,
): Promise<{ items: TokenView[]; next?: string }> {
  const { items, last } = await store.table.page<StoredToken>(ranges.tokens(""), undefined, page);
  return { items: items.filter(({ body }) => body.expiresAt > now()).map(viewOf), next: last };
}

export async function revokeToken({ store: { table } }: Services, id: string): Promise<TokenView> {
  const find = async (): Promise<Item<StoredToken> | undefined> => (await table.all<StoredToken>(ranges.tokens(id)))[0];
  const found = await find();
  if (!found) throw new ValidationError(`there is no token ${id}; "drover token list" lists them`);
  // An enrolment that changes it meanwhile makes the deletion miss.
  for (let item: Item<StoredToken> | undefined = found; item; item = await find()) await table.delete(item);
  return viewOf(found);
}

function known(token: StoredToken | undefined): StoredToken {
  if (!token) throw new ForbiddenError("this control plane does not know the token, or it has been revoked");
  return token;
}

export async function readToken({ store }: Services, secret: string): Promise<StoredToken> {
  return known((await store.table.get<StoredToken>(keyOf(secret)))?.body);
}

export async function claimUse(services: Services, secret: string, claim: Claim): Promise<void> {
  const { store, now } = services;
  const { claims } = await readToken(services, secret);
  for (const abandoned of claims.filter(({ at }) => now() - at > claimLastsMs))
    await settleClaim(services, secret, abandoned);

  await store.table.update<StoredToken>(keyOf(secret), (stored) => {
    const token = known(stored);
    if (token.expiresAt <= now())
      throw new ForbiddenError(`the token expired at ${new Date(token.expiresAt).toISOString()}`);
    const others = token.claims.filter((other) => !isSame(other, claim));
    const used = token.used + Number(others.length === token.claims.length);
    if (used > token.uses) throw new ForbiddenError(`the token is used up: it was made with --uses ${token.uses}`);
    return { ...token, used, claims: [...others, { ...claim, at: now() }] };
  });
}

/** The use is spent if the device has enrolled with that key, and comes back if it has not. */
export async function settleClaim({ store }: Services, secret: string, claim: Claim): Promise<void> {
  const { device } = await (await Fleet.read(store)).device(claim.name);
  await store.table.update<StoredToken | undefined>(keyOf(secret), (token) => {
    if (!token?.claims.some((other) => isSame(other, claim))) return token;
    const used = token.used - Number(device.enrollment?.key !== claim.key);
    return { ...token, used, claims: token.claims.filter((other) => !isSame(other, claim)) };
  });
}
