import { isIP } from "node:net";
import { connect, type TLSSocket } from "node:tls";
import type { Identity } from "../state/state-directory.ts";

type BrokerEndpoint = { port: number; ALPNProtocols?: string[] };

/** The ways in, which are tried in turn. One that works is kept. */
export function brokerEndpoints({ port, fallback }: Identity["broker"]): BrokerEndpoint[] {
  return [{ port }, ...(fallback ? [{ port: fallback.port, ALPNProtocols: [fallback.alpn] }] : [])];
}

/** Mutual TLS to the broker. IoT Core needs the server's name, which Node does not send by itself. */
export function dial(
  { broker: { host, ca }, certificate: cert, privateKey: key }: Identity,
  way: BrokerEndpoint,
): TLSSocket {
  return connect({ ...way, host, ca, cert, key, servername: isIP(host) ? undefined : host }).setNoDelay();
}
