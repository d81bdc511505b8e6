import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import * as z from "zod";
import { backoff } from "../core/backoff.ts";
import { loopbackAddressOf } from "../core/endpoint.ts";
import { messageOf, Refusal, Unreachable } from "../core/errors.ts";
import { EnrollReply, type EnrollRequest, enrollPath, type Token } from "../core/protocol/enrolment.ts";
import { decode } from "../core/protocol/messages.ts";

const attempts = 5;

async function post({ url, ca }: Token, body: EnrollRequest): Promise<{ status: number; payload: string }> {
  const address = new URL(url + enrollPath);
  const headers = { "content-type": "application/json", host: address.host };
  const options = { method: "POST", headers, signal: AbortSignal.timeout(35_000) };
  const call =
    address.protocol === "http:"
      ? http.request(address, { ...options, hostname: loopbackAddressOf(address) })
      : https.request(address, { ...options, ca });
  const [response] = (await once(call.end(JSON.stringify(body)), "response")) as [IncomingMessage];
  return { status: response.statusCode ?? 0, payload: await text(response) };
}

/** Asking again is safe: the same key gets the same certificate. */
export async function requestEnrolment(token: Token, body: EnrollRequest): Promise<EnrollReply> {
  for (let attempt = 1; ; attempt++) {
    const { status, payload } = await post(token, body).catch((error) => ({ status: 0, payload: messageOf(error) }));
    const reply = decode(EnrollReply, payload);
    if (status === 200 && reply) return reply;
    const cause = decode(z.object({ error: z.string() }), payload)?.error ?? payload.slice(0, 200);
    if (status === 400) throw new Refusal(cause);
    if (status === 401 || status === 403) throw new Unreachable(`enrolment was refused: ${cause}`);
    if (attempt === attempts) throw new Unreachable(`could not enrol at ${token.url}: ${cause}`);
    await delay(backoff(attempt, 250, 4000) * (0.5 + Math.random() / 2));
  }
}
