import { hash, timingSafeEqual } from "node:crypto";

/** Whether an Authorization header carries this token. It takes the same time however much of it is right. */
export function hasBearerToken(authorization: string | undefined, token: string): boolean {
  return timingSafeEqual(hash("sha256", authorization ?? "", "buffer"), hash("sha256", `Bearer ${token}`, "buffer"));
}
