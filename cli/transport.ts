import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import type { ContextFile } from "../core/context.ts";
import { isSafeEndpoint, loopbackAddressOf, unsafeEndpointMessage } from "../core/endpoint.ts";
import { Unreachable } from "../core/errors.ts";
import type { Headers } from "./aws-credentials.ts";
import { LocalAgent } from "./local-trust.ts";

export type Answer = { status: number; payload: string };

/** Carries one request to a control plane, once. */
export type Transport = {
  url: string;
  post(route: string, body: string, signal?: AbortSignal): Promise<Answer>;
  /** Says what to do about a complaint that came from before the control plane. */
  explain(complaint: string): Promise<string>;
};

function agentFor(context: ContextFile, { protocol }: URL): http.Agent {
  if (protocol === "http:") return new http.Agent({ keepAlive: true });
  return context.kind === "local" ? new LocalAgent(context.ca) : new https.Agent({ keepAlive: true });
}

export function httpsTransport(context: ContextFile): Transport {
  if (!isSafeEndpoint(context.url)) throw new Unreachable(unsafeEndpointMessage(context.url));
  const base = new URL(context.url);
  const agent = agentFor(context, base);
  const [request, hostname] = base.protocol === "http:" ? [http.request, loopbackAddressOf(base)] : [https.request];
  let sign: ((url: URL, headers: Headers, body: string) => Promise<Headers>) | undefined;

  async function headersFor(url: URL, body: string): Promise<Headers> {
    const headers = { "content-type": "application/json", host: url.host };
    if (context.kind === "local") return { ...headers, authorization: `Bearer ${context.token}` };
    sign ??= (await import("./aws-credentials.ts")).signerFor(context);
    return sign(url, headers, body);
  }

  return {
    url: context.url,
    async post(route, body, signal) {
      const url = new URL(`${context.url}/v1/${route}`);
      const headers = await headersFor(url, body);
      const call = request(url, {
        method: "POST",
        ...(hostname && { hostname }),
        agent,
        headers,
        signal,
        timeout: 35_000,
      });
      call.on("timeout", () => call.destroy(new Error("timed out"))).on("error", () => {});
      const [response] = (await once(call.end(body), "response")) as [IncomingMessage];
      return { status: response.statusCode ?? 0, payload: await text(response) };
    },
    async explain(complaint) {
      if (context.kind === "local") return complaint;
      return (await import("./aws-credentials.ts")).explainCredentials(complaint, context.profile);
    },
  };
}
