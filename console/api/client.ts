import type { Calls } from "../protocol.ts";

/** The page has no session token, or has one from an earlier run of `drover ui`. */
export class SignedOutError extends Error {}

async function post<Reply>(path: string, body: unknown, token: string | null): Promise<Reply> {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error('"drover ui" is not responding; it may have been stopped');
  });
  const reply = await response.json();
  if (response.ok) return reply;
  throw new (response.status === 401 ? SignedOutError : Error)(reply.error);
}

export function call<Name extends keyof Calls>(
  name: Name,
  request: Calls[Name]["request"],
): Promise<Calls[Name]["reply"]> {
  return post(`/api/${name}`, request, localStorage.getItem("token"));
}

/**
 * Exchanges the token in the URL for a session token that all tabs share, and removes it so that the URL is safe to
 * share.
 */
export async function signIn(): Promise<void> {
  const given = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (!given) return;
  history.replaceState(null, "", "#/");
  const session = await post<{ token: string }>("/session", {}, given).catch(() => undefined);
  if (session) localStorage.setItem("token", session.token);
}
