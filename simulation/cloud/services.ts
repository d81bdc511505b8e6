import { randomBytes } from "node:crypto";
import { deviceNameFromThing } from "../../core/protocol/topics.ts";
import { errorMessage } from "../../core/util/errors.ts";
import type { Services } from "../../functions/services.ts";
import { openStore } from "../../functions/store/store.ts";
import type { Simulation } from "../simulation.ts";
import { type Broker, stack, thingOf } from "./broker.ts";
import type { FakeDynamoDB } from "./fake-dynamodb.ts";
import type { AwsCall } from "./lambda.ts";
import type { Queue } from "./queue.ts";

export type Aws = {
  table: FakeDynamoDB;
  shards: Queue;
  broker: Broker;
  onPublish(device: string, payload: string): void;
};

/** What faults make a function fail with. Any other error in its log is a bug. */
const expected = /^(ThrottlingException|TimeoutError|Contention)$/;

const notSimulated = (): Promise<never> => Promise.reject(new Error("certificates are not simulated"));

/** What one instance of a function sees. A device's certificate is called after it. */
export function servicesOf(sim: Simulation, aws: Aws, call: AwsCall): Services {
  const send = (command: object): Promise<object> =>
    call(command.constructor.name, () =>
      sim.strikes("shortRead")
        ? aws.table.execute(command, sim.random.between(1, 4), sim.random.chance(0.5))
        : aws.table.execute(command),
    );
  const log = (message: string, { error }: Record<string, unknown>): void => {
    sim.trace?.(`${message}: ${errorMessage(error)}`);
    if (error instanceof Error && expected.test(error.name)) return;
    sim.fail("errors", `${message}: ${error instanceof Error ? error.stack : error}`);
  };
  const deviceOf = (thing: string): string => {
    const device = deviceNameFromThing(stack, thing) ?? "";
    if (thingOf(device) !== thing) sim.fail("errors", `${thing} is not the thing name of any device`);
    return device;
  };
  return {
    stack,
    store: openStore({ send }, "drover"),
    now: () => sim.time(),
    log: { warn: log, error: log },
    metrics: { record() {} },
    ecrLogin: async () => undefined,
    queue: {
      enqueue: (shards) =>
        call("a nudge", () => {
          for (const shard of shards.map(String)) aws.shards.send(shard, shard);
        }),
    },
    broker: {
      publish: (topic, payload) =>
        call("a publish", () => {
          const device = deviceOf(topic.split("/")[1] ?? "");
          aws.broker.publish(device, payload);
          aws.onPublish(device, payload);
        }),
    },
    registry: {
      issue: notSimulated,
      activate: notSimulated,
      endpoint: notSimulated,
      revoke: (device) => call("a revocation", () => void aws.broker.revoked.add(device)),
      remove: () => call("a deletion of a certificate", () => true),
      disconnect: (thing) => call("a disconnect", () => aws.broker.disconnect(deviceOf(thing))),
      isConnected: (thing) => call("a question to the broker", () => aws.broker.isConnected(deviceOf(thing))),
    },
    vault: {
      newKey: () => call("a new key", () => randomBytes(32)).then((plain) => ({ plain, wrapped: plain })),
      unwrap: (wrapped) => call("an unwrap", () => wrapped),
    },
  };
}
