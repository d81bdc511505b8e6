import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import { isIP, type LookupFunction } from "node:net";
import got, { type Agents, type Got } from "got";
import { ProxyAgent } from "proxy-agent";
import { getLoopbackAddress } from "../core/util/endpoint.ts";

export type HttpResponse = { status: number; payload: string };
export type HttpRequest = { body: string; headers?: Record<string, string>; signal?: AbortSignal };

/** API Gateway gives up after 30 seconds, so a longer silence means that the connection is dead. */
const timeout = { connect: 10_000, socket: 35_000 };

/** Sends requests through the proxy in `HTTPS_PROXY`, except to the hosts in `NO_PROXY`. */
export function proxyAwareAgent(): ProxyAgent {
  return new ProxyAgent({ keepAlive: true });
}

/** Uses neither a proxy nor DNS, because either could take a request off this machine. */
function loopbackAgents(address: string): Agents {
  const lookup: LookupFunction = (_host, _options, done) => done(null, [{ address, family: isIP(address) }]);
  const options = { keepAlive: true, lookup, autoSelectFamily: true };
  return { http: new HttpAgent(options), https: new HttpsAgent(options) };
}

/** The HTTP client of both programs. It talks to one control plane, and leaves retries to its caller. */
export class HttpClient {
  readonly #got: Got;

  /** With `ca`, only that certificate authority is trusted. */
  constructor(
    private readonly baseUrl: string,
    ca?: string,
  ) {
    const loopback = getLoopbackAddress(new URL(baseUrl));
    this.#got = got.extend({
      agent: loopback ? loopbackAgents(loopback) : { https: proxyAwareAgent() as HttpsAgent },
      https: { certificateAuthority: ca },
      headers: { "content-type": "application/json", "user-agent": "drover" },
      timeout,
      followRedirect: false,
      throwHttpErrors: false,
    });
  }

  async postJson(path: string, request: HttpRequest): Promise<HttpResponse> {
    const { statusCode, body } = await this.#got.post(this.baseUrl + path, request);
    return { status: statusCode, payload: body };
  }
}
