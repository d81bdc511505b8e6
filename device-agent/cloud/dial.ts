import { isIP } from "node:net";
import { connect, type TLSSocket } from "node:tls";
import type { Identity } from "../state/state-directory.ts";

type BrokerEndpoint = { port: number; ALPNProtocols?: string[] };

/** Returns the endpoints to try, in order. The agent keeps using one that works. */
export function brokerEndpoints({ port, fallback }: Identity["broker"]): BrokerEndpoint[] {
  return [{ port }, ...(fallback ? [{ port: fallback.port, ALPNProtocols: [fallback.alpn] }] : [])];
}

/** Opens a mutual TLS connection to the broker. IoT Core requires SNI, which Node does not send by default. */
export function dial(
  { broker: { host, ca }, certificate: cert, privateKey: key }: Identity,
  endpoint: BrokerEndpoint,
): TLSSocket {
  return connect({ ...endpoint, host, ca, cert, key, servername: isIP(host) ? undefined : host }).setNoDelay();
}
