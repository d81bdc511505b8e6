import type { Calls } from "./protocol.ts";

/** The page has no token, or that of an earlier run. */
export class SignedOut extends Error {}

async function post<Reply>(path: string, body: unknown, token: string | null): Promise<Reply> {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error('"drover ui" does not answer; it may have been stopped');
  });
  const reply = await response.json();
  if (response.ok) return reply;
  throw new (response.status === 401 ? SignedOut : Error)(reply.error);
}

export function call<Name extends keyof Calls>(
  name: Name,
  request: Calls[Name]["request"],
): Promise<Calls[Name]["reply"]> {
  return post(`/api/${name}`, request, localStorage.getItem("token"));
}

/** Takes the token out of the address, so that an address can be passed on. Other tabs then have it too. */
export async function signIn(): Promise<void> {
  const given = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (!given) return;
  history.replaceState(null, "", "#/");
  const session = await post<{ token: string }>("/session", {}, given).catch(() => undefined);
  if (session) localStorage.setItem("token", session.token);
}
