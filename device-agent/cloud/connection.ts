import { randomUUID } from "node:crypto";
import { MqttClient } from "mqtt";
import { encodeWill } from "../../core/protocol/encode.ts";
import { backoff } from "../../core/util/backoff.ts";
import type { Log } from "../host/log.ts";
import type { Identity } from "../state/state-directory.ts";
import { brokerEndpoints, dial } from "./dial.ts";

export type MqttSession = {
  /** Identifies this connection in its reports and in its MQTT last will. */
  nonce: string;
  send(payload: string): void;
  /** Closes the connection, and waits for `retryAfterMs` before reconnecting. */
  disconnect(reason: string, retryAfterMs: number): void;
};

export type SessionListener = {
  /** Called once the subscription is active. The session is valid until `closed` is called. */
  opened(session: MqttSession): void;
  received(payload: string): void;
  /** Also called for a connection attempt that failed. */
  closed(closeReason: string): void;
};

/** A connection that drops sooner than this, as when two devices share a name, does not reset the backoff. */
const stableConnectionMs = 10_000;

/** IoT Core allows one connection attempt per second for each client ID, so the delay is never shorter than that. */
export function reconnectDelay(failures: number): number {
  return backoff(failures, 1000, 15_000) * (1 + Math.random());
}

/** Connects to the broker, and reconnects whenever the connection drops. Returns a function that disconnects. */
export function keepConnected(identity: Identity, listener: SessionListener, log: Log): () => Promise<void> {
  const { broker, topics } = identity;
  let client: MqttClient;
  let timer: NodeJS.Timeout | undefined;
  let failures = 0;
  const logged = new Set<string>();
  let ended = false;
  let endpointIndex = 0;

  const open = (): void => {
    const endpoint = brokerEndpoints(broker)[endpointIndex] ?? { port: broker.port };
    const nonce = randomUUID();
    // Each connection gets a new client, so that unsent messages are not carried over to the next one.
    const current = new MqttClient(() => dial(identity, endpoint), {
      protocolVersion: 4,
      clientId: identity.clientId,
      clean: true,
      keepalive: 60,
      will: { topic: topics.report, payload: Buffer.from(encodeWill(nonce)), qos: 1 },
      reconnectPeriod: 0,
      // The cache would preallocate a buffer for each of 65,536 numbers.
      writeCache: false,
    });
    client = current;
    let closeReason = "the connection was closed";
    let extraDelayMs = 0;
    let openedAt: number | undefined;
    let reachedBroker = false;
    const fail = (error: Error): void => {
      const isValidityError =
        "code" in error && ["CERT_NOT_YET_VALID", "CERT_HAS_EXPIRED"].includes(String(error.code));
      closeReason = isValidityError
        ? `${error.message} (the device's clock says ${new Date().toISOString().slice(0, 10)})`
        : error.message;
      current.stream.destroy();
    };

    current.on("error", fail);
    current.stream.on("error", fail);
    current.stream.once("secureConnect", () => (reachedBroker = true));
    current.on("message", (_topic, payload) => listener.received(payload.toString()));
    current.once("connect", () => {
      current.subscribe(topics.target, { qos: 1 }, (error) => {
        if (error) return fail(error);
        openedAt = performance.now();
        logged.clear();
        log(`connected to ${broker.host}:${endpoint.port}`);
        listener.opened({
          nonce,
          send: (payload) => current.publish(topics.report, payload, { qos: 1 }, () => {}),
          disconnect(reason, retryAfterMs) {
            extraDelayMs = retryAfterMs;
            fail(new Error(reason));
          },
        });
      });
    });
    current.once("close", () => {
      current.end(true);
      listener.closed(closeReason);
      if (ended) return;
      // The other port is tried only if this one was unreachable. A broker that rejects the device would reject it
      // there too, and a firewall may be dropping that port.
      if (!reachedBroker) endpointIndex = (endpointIndex + 1) % brokerEndpoints(broker).length;
      if (!logged.has(closeReason)) log(`no connection to ${broker.host}:${endpoint.port}: ${closeReason}; retrying`);
      logged.add(closeReason);
      failures = openedAt !== undefined && performance.now() - openedAt > stableConnectionMs ? 1 : failures + 1;
      timer = setTimeout(open, extraDelayMs + reconnectDelay(failures));
    });
  };

  open();
  return async () => {
    ended = true;
    clearTimeout(timer);
    await client.endAsync(true);
  };
}
