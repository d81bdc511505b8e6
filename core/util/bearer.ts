import { hash, timingSafeEqual } from "node:crypto";

/** Compares in constant time, so that timing does not reveal how much of the token is right. */
export function hasBearerToken(authorization: string | undefined, token: string): boolean {
  return timingSafeEqual(hash("sha256", authorization ?? "", "buffer"), hash("sha256", `Bearer ${token}`, "buffer"));
}
