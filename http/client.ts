import http from "node:http";
import https from "node:https";
import { isIP, type LookupFunction } from "node:net";
import { text } from "node:stream/consumers";
import { ProxyAgent } from "proxy-agent";
import { getLoopbackAddress } from "../core/util/endpoint.ts";

export type HttpResponse = { status: number; payload: string };
export type HttpRequest = { body: string; headers?: Record<string, string>; signal?: AbortSignal };

/** API Gateway gives up after 30 seconds, so a longer wait means that the connection is dead. */
const timeoutMs = 35_000;

/** Sends requests through the proxy in `HTTPS_PROXY`, except to the hosts in `NO_PROXY`. */
export function proxyAwareAgent(): ProxyAgent {
  return new ProxyAgent({ keepAlive: true });
}

/** Uses neither a proxy nor DNS, because either could take a request off this machine. */
function loopbackAgent(address: string): ProxyAgent {
  const lookup: LookupFunction = (_host, _options, done) => done(null, [{ address, family: isIP(address) }]);
  return new ProxyAgent({ keepAlive: true, lookup, autoSelectFamily: true, getProxyForUrl: () => "" });
}

/**
 * The HTTP client of both programs. It talks to one control plane, and leaves retries to its caller. It uses Node's own
 * client, because undici and got each take longer to load than the rest of a command takes to run.
 */
export class HttpClient {
  readonly #agent: ProxyAgent;

  /** With `ca`, only that certificate authority is trusted. */
  constructor(
    private readonly baseUrl: string,
    private readonly ca?: string,
  ) {
    const loopback = getLoopbackAddress(new URL(baseUrl));
    this.#agent = loopback ? loopbackAgent(loopback) : proxyAwareAgent();
  }

  postJson(path: string, { body, headers, signal }: HttpRequest): Promise<HttpResponse> {
    const url = new URL(this.baseUrl + path);
    const request = (url.protocol === "http:" ? http : https).request(url, {
      method: "POST",
      headers: { ...headers, "content-type": "application/json" },
      agent: this.#agent,
      ca: this.ca,
      timeout: timeoutMs,
      signal,
    });
    return new Promise((resolve, reject) => {
      request.on("timeout", () => request.destroy(new Error(`no answer in ${timeoutMs / 1000} s`)));
      request.on("error", reject).end(body);
      request.on("response", (response) =>
        resolve(text(response).then((payload) => ({ status: response.statusCode ?? 0, payload }))),
      );
    });
  }
}
