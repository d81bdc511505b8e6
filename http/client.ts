import { isIP, type LookupFunction } from "node:net";
import { Agent, type Dispatcher, EnvHttpProxyAgent, request } from "undici";
import { getLoopbackAddress } from "../core/util/endpoint.ts";

export type HttpResponse = { status: number; payload: string };
export type HttpRequest = { body: string; headers?: Record<string, string>; signal?: AbortSignal };

/** API Gateway gives up after 30 seconds, so a longer silence means that the connection is dead. */
const timeouts = { headersTimeout: 35_000, bodyTimeout: 35_000 };

/** Sends HTTPS through the proxy in `HTTPS_PROXY`, except to the hosts in `NO_PROXY`. */
export function proxyAwareDispatcher(ca?: string): Dispatcher {
  return new EnvHttpProxyAgent({ ...timeouts, httpProxy: "", connect: { ca }, requestTls: { ca } });
}

/** Uses neither a proxy nor DNS, because either could take a request off this machine. */
function loopbackDispatcher(address: string, ca: string | undefined): Dispatcher {
  const lookup: LookupFunction = (_host, _options, done) => done(null, [{ address, family: isIP(address) }]);
  return new Agent({ ...timeouts, connect: { ca, lookup, autoSelectFamily: true } });
}

/** The HTTP client of both programs. It talks to one control plane, and leaves retries to its caller. */
export class HttpClient {
  readonly #dispatcher: Dispatcher;

  /** With `ca`, only that certificate authority is trusted. */
  constructor(
    private readonly baseUrl: string,
    ca?: string,
  ) {
    const loopback = getLoopbackAddress(new URL(baseUrl));
    this.#dispatcher = loopback ? loopbackDispatcher(loopback, ca) : proxyAwareDispatcher(ca);
  }

  async postJson(path: string, { body, headers, signal }: HttpRequest): Promise<HttpResponse> {
    const response = await request(this.baseUrl + path, {
      method: "POST",
      headers: { ...headers, "content-type": "application/json" },
      body,
      signal,
      dispatcher: this.#dispatcher,
    });
    return { status: response.statusCode, payload: await response.body.text() };
  }
}
