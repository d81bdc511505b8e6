/** A process of simulated devices: the agent's own reporting over real MQTT, with workloads that run at once. */
import { randomUUID } from "node:crypto";
import { connectAsync, type MqttClient } from "mqtt";
import pLimit from "p-limit";
import { encodeWill } from "../../core/protocol/encode.ts";
import type { CloudMessage } from "../../core/protocol/messages.ts";
import { deviceTopics, thingName } from "../../core/protocol/topics.ts";
import { type ReportedState, StatusReporter } from "../../device-agent/cloud/status-reporter.ts";
import { deviceNames, type Instruction, stack } from "./names.ts";

const [port, count] = process.argv.slice(2).map(Number) as [number, number];

class Device {
  #holdings: ReportedState = { revision: 0, digest: "", workloads: [], problems: [] };
  #link: { client: MqttClient; reporter: StatusReporter } | undefined;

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
    const reporter = new StatusReporter({ nonce, send }, () => this.#holdings, { facts: {}, machine: this.name });
    this.#link = { client, reporter };
    client.on("message", (_, payload) => {
      const message = JSON.parse(String(payload)) as CloudMessage | { type: "echo" };
      if (message.type === "echo") send(String(payload));
      if (message.type === "answer") reporter.answered(message);
      if (message.type !== "target") return;
      const workloads = message.workloads.map(({ name, hash }) => ({ name, hash, state: "running" }) as const);
      this.#holdings = { revision: message.revision, digest: message.digest, workloads, problems: [] };
      reporter.acknowledge();
    });
  }

  drop(): void {
    this.#link?.reporter.end();
    this.#link?.client.end(true);
  }
}

const devices = deviceNames(count).map((name) => new Device(name));
process.on("disconnect", () => process.exit());
process.on("message", async ({ order, from, to }: Instruction) => {
  const chosen = devices.slice(from, to);
  if (order === "drop") for (const device of chosen) device.drop();
  // The kernel's queue of connections to accept holds no more.
  else await pLimit(500).map(chosen, (device) => device.connect());
  process.send?.("done");
});
