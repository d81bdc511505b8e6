import { randomUUID } from "node:crypto";
import { MqttClient } from "mqtt";
import { encodeWill } from "../../core/protocol/encode.ts";
import { backoff } from "../../core/util/backoff.ts";
import type { Log } from "../host/log.ts";
import type { Identity } from "../state/state-directory.ts";
import { brokerEndpoints, dial } from "./dial.ts";

export type MqttSession = {
  /** Names this connection, in its reports and in its last will. */
  nonce: string;
  send(payload: string): void;
  /** Closes the connection, and makes no other for that long. */
  leave(reason: string, ms: number): void;
};

export type SessionListener = {
  /** Subscribed. The link is good until `closed`. */
  opened(link: MqttSession): void;
  received(payload: string): void;
  /** Also for a connection that never opened. */
  closed(problem: string): void;
};

/** A link that is dropped sooner than this, as when two devices share a name, does not reset the back-off. */
const steadyMs = 10_000;

/** IoT Core allows a client id one connect a second, so the pause is never shorter than that. */
export function reconnectDelay(failures: number): number {
  return backoff(failures, 1000, 15_000) * (1 + Math.random());
}

/** Keeps a connection to the broker, until the function that it gives is called. */
export function keepConnected(identity: Identity, listener: SessionListener, log: Log): () => Promise<void> {
  const { broker, topics } = identity;
  let client: MqttClient;
  let timer: NodeJS.Timeout | undefined;
  let failures = 0;
  const logged = new Set<string>();
  let ended = false;
  let wayIndex = 0;

  const open = (): void => {
    const way = brokerEndpoints(broker)[wayIndex] ?? { port: broker.port };
    const nonce = randomUUID();
    // A new client each time, so that nothing unsent is carried into the next connection.
    const current = new MqttClient(() => dial(identity, way), {
      protocolVersion: 4,
      clientId: identity.clientId,
      clean: true,
      keepalive: 60,
      will: { topic: topics.report, payload: Buffer.from(encodeWill(nonce)), qos: 1 },
      reconnectPeriod: 0,
      // It would hold a buffer for each of 65,536 numbers.
      writeCache: false,
    });
    client = current;
    let problem = "the connection was closed";
    let absenceMs = 0;
    let openedAt: number | undefined;
    let reachedBroker = false;
    const fail = (error: Error): void => {
      const isDate = /certificate (is not yet valid|has expired)/.test(error.message);
      problem = isDate
        ? `${error.message}, by a clock that says ${new Date().toISOString().slice(0, 10)}`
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
        log(`connected to ${broker.host}:${way.port}`);
        listener.opened({
          nonce,
          send: (payload) => current.publish(topics.report, payload, { qos: 1 }, () => {}),
          leave(reason, ms) {
            absenceMs = ms;
            fail(new Error(reason));
          },
        });
      });
    });
    current.once("close", () => {
      current.end(true);
      listener.closed(problem);
      if (ended) return;
      // A broker that refuses the device on one port would refuse it on the other, which a firewall may be dropping.
      if (!reachedBroker) wayIndex = (wayIndex + 1) % brokerEndpoints(broker).length;
      if (!logged.has(problem)) log(`no link to ${broker.host}:${way.port}: ${problem}; trying again`);
      logged.add(problem);
      failures = openedAt !== undefined && performance.now() - openedAt > steadyMs ? 1 : failures + 1;
      timer = setTimeout(open, absenceMs + reconnectDelay(failures));
    });
  };

  open();
  return async () => {
    ended = true;
    clearTimeout(timer);
    await client.endAsync(true);
  };
}
