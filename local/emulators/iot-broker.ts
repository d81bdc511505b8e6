import type { TLSSocket } from "node:tls";
import { promisify } from "node:util";
import { Aedes, type Client } from "aedes";
import { devicePolicy } from "../../core/protocol/device-policy.ts";
import type { IngestEvent } from "../../functions/ingest/router.ts";
import type { Broker } from "../../functions/services.ts";
import { type Certificates, certificateId } from "./iot-certificates.ts";
import { isAllowed } from "./iot-policy.ts";

export type LocalBroker = Broker & {
  accept(socket: TLSSocket): void;
  disconnect(thing: string): Promise<void>;
  isConnected(thing: string): boolean;
};

const payloadBytes = 128 * 1024;

/** Stands in for IoT Core: its device policy, its limit on payloads, and the two rules that feed `ingest`. */
export async function startBroker(
  stack: string,
  certificates: Certificates,
  emit: (thing: string, event: IngestEvent) => void,
): Promise<LocalBroker> {
  const connections = new Map<string, Client>();
  const versions = new WeakMap<Client, number>();
  let latestVersion = 0;

  const policy = devicePolicy(stack, (resource, name) => `${resource}/${name}`);
  // A connection that was let in stays attached until it is dropped, as on AWS.
  const may = ({ id }: Client, action: string, resource: string, attached = true): boolean =>
    isAllowed(policy, { clientId: id, attached }, `iot:${action}`, resource);

  const aedes = await Aedes.createBroker({
    authenticate(client, _user, _password, done) {
      const id = certificateId((client.conn as TLSSocket).getPeerCertificate().raw);
      certificates.isAttached(id, client.id).then(
        (attached) => done(null, may(client, "Connect", `client/${client.id}`, attached)),
        () => done(null, false),
      );
    },
    authorizeSubscribe(client, subscription, done) {
      if (may(client, "Subscribe", `topicfilter/${subscription.topic}`)) done(null, subscription);
      else done(new Error("not this device's topic"));
    },
    authorizeForward: (client, packet) => (may(client, "Receive", `topic/${packet.topic}`) ? packet : null),
    authorizePublish(client, { topic, payload, retain }, done) {
      if (!client || !may(client, "Publish", `topic/${topic}`)) return done(new Error("not this device's topic"));
      if (retain || payload.length > payloadBytes) return done(new Error("retained, or over 128 KB"));
      emit(client.id, { kind: "report", topic, payload: Buffer.from(payload).toString("base64") });
      done(null);
    },
  });

  const announce = (client: Client, eventType: string): void => {
    const versionNumber = versions.get(client) ?? 0;
    emit(client.id, { kind: "presence", clientId: client.id, eventType, versionNumber, timestamp: Date.now() });
  };
  aedes.on("client", (client) => {
    // From the clock, so that versions also rise across restarts.
    latestVersion = Math.max(latestVersion + 1, Date.now());
    versions.set(client, latestVersion);
    connections.set(client.id, client);
    announce(client, "connected");
  });
  aedes.on("clientDisconnect", (client) => {
    if (connections.get(client.id) === client) connections.delete(client.id);
    announce(client, "disconnected");
  });

  return {
    accept(socket) {
      aedes.handle(socket.setNoDelay());
    },
    async publish(topic, payload) {
      if (Buffer.byteLength(payload) > payloadBytes) throw new Error("the payload is over 128 KB");
      // Not awaited, as aedes calls back only when a stalled device has taken it.
      aedes.publish({ cmd: "publish", topic, payload, qos: 1, dup: false, retain: false }, () => {});
    },
    isConnected: (thing) => connections.has(thing),
    async disconnect(thing) {
      const client = connections.get(thing);
      if (client) await promisify(client.close.bind(client))();
    },
  };
}
