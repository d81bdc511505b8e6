/**
 * Simulates devices in a child process. They use the agent's status reporter over real MQTT, and their workloads start
 * instantly.
 */

import { randomUUID } from "node:crypto";
import { connectAsync, type MqttClient } from "mqtt";
import pLimit from "p-limit";
import { encodeWill } from "../../core/protocol/encode.ts";
import type { CloudMessage } from "../../core/protocol/messages.ts";
import type { DeviceSpec } from "../../core/protocol/spec.ts";
import { deviceTopics, thingName } from "../../core/protocol/topics.ts";
import { type ReportedState, StatusReporter } from "../../device-agent/cloud/status-reporter.ts";
import { deviceNames, type Instruction, stack } from "./names.ts";

const [port, count] = process.argv.slice(2).map(Number) as [number, number];

class Device {
  #state: ReportedState = { revision: 0, digest: "", workloads: [], problems: [] };
  #connection: { client: MqttClient; reporter: StatusReporter } | undefined;

  constructor(private readonly name: string) {}

  async connect(): Promise<void> {
    const clientId = thingName(stack, this.name);
    const topics = deviceTopics(stack, clientId);
    const nonce = randomUUID();
    const will = { topic: topics.report, payload: Buffer.from(encodeWill(nonce)), qos: 1 } as const;
    const options = { clientId, will, keepalive: 0, reconnectPeriod: 0, connectTimeout: 300_000 };
    const client = await connectAsync(`mqtt://127.0.0.1:${port}`, options);
    await client.subscribeAsync(topics.target, { qos: 1 });
    const send = (payload: string): unknown => client.publish(topics.report, payload, { qos: 1 });
    const reporter = new StatusReporter({ nonce, send }, () => this.#state, { facts: {}, machine: this.name });
    this.#connection = { client, reporter };
    client.on("message", (_, payload) => {
      const message = JSON.parse(String(payload)) as CloudMessage | { type: "echo" };
      if (message.type === "echo") send(String(payload));
      if (message.type === "answer") reporter.answered(message);
      if (message.type !== "target") return;
      const workloads = (message as DeviceSpec).workloads.map(
        ({ name, hash }) => ({ name, hash, state: "running" }) as const,
      );
      this.#state = { revision: message.revision, digest: message.digest, workloads, problems: [] };
      reporter.acknowledge();
    });
  }

  drop(): void {
    this.#connection?.reporter.end();
    this.#connection?.client.end(true);
  }
}

const devices = deviceNames(count).map((name) => new Device(name));
process.on("disconnect", () => process.exit());
process.on("message", async ({ action, from, to }: Instruction) => {
  const chosen = devices.slice(from, to);
  if (action === "drop") for (const device of chosen) device.drop();
  // More concurrent connections would overflow the kernel's accept queue.
  else await pLimit(500).map(chosen, (device) => device.connect());
  process.send?.("done");
});
