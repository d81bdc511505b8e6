import { connect, type MqttClient } from "mqtt";
import { backoff } from "../../core/backoff.ts";
import type { Log } from "../log.ts";
import type { Identity } from "../state/state-directory.ts";

export type Listener = {
  /** Subscribed. `send` is good until `closed`. */
  opened(send: (payload: string) => void): void;
  received(payload: string): void;
  closed(): void;
};

/** A link that is dropped sooner than this, as when two devices share a name, does not reset the back-off. */
const steadyMs = 10_000;

/** Keeps a connection to the broker, until the function that it gives is called. */
export function keepConnected(identity: Identity, listener: Listener, log: Log): () => Promise<void> {
  const { broker, topics } = identity;
  let client: MqttClient;
  let timer: NodeJS.Timeout | undefined;
  let failures = 0;
  let lastProblem = "";
  let ended = false;

  const open = (): void => {
    // A new client each time, so that nothing unsent is carried into the next connection.
    const current = connect({
      protocol: "mqtts",
      protocolVersion: 4,
      host: broker.host,
      port: broker.port,
      ca: broker.ca,
      key: identity.privateKey,
      cert: identity.certificate,
      clientId: identity.clientId,
      clean: true,
      keepalive: 60,
      reconnectPeriod: 0,
    });
    client = current;
    let problem = "the connection was closed";
    let openedAt: number | undefined;
    const fail = (error: Error): void => {
      problem = error.message;
      current.stream.destroy();
    };

    current.on("error", fail);
    current.on("message", (_topic, payload) => listener.received(payload.toString()));
    current.once("connect", () => {
      if ("setNoDelay" in current.stream && typeof current.stream.setNoDelay === "function")
        current.stream.setNoDelay();
      current.subscribe(topics.target, { qos: 1 }, (error) => {
        if (error) return fail(error);
        openedAt = performance.now();
        lastProblem = "";
        log(`connected to ${broker.host}:${broker.port}`);
        listener.opened((payload) => current.publish(topics.report, payload, { qos: 1 }, () => {}));
      });
    });
    current.once("close", () => {
      current.end(true);
      if (openedAt !== undefined) listener.closed();
      if (ended) return;
      if (problem !== lastProblem) log(`no link to ${broker.host}:${broker.port}: ${problem}; trying again`);
      lastProblem = problem;
      failures = openedAt !== undefined && performance.now() - openedAt > steadyMs ? 1 : failures + 1;
      timer = setTimeout(open, backoff(failures, 250, 30_000) * (0.5 + Math.random() / 2));
    });
  };

  open();
  return async () => {
    ended = true;
    clearTimeout(timer);
    await client.endAsync(true);
  };
}
