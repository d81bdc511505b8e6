import { Logger } from "@aws-lambda-powertools/logger";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { IoTClient } from "@aws-sdk/client-iot";
import { IoTDataPlaneClient, PublishCommand } from "@aws-sdk/client-iot-data-plane";
import { KMSClient } from "@aws-sdk/client-kms";
import { SQSClient } from "@aws-sdk/client-sqs";
import type { Services } from "../services.ts";
import { openStore } from "../store/store.ts";
import { ecrLogin } from "./ecr-login.ts";
import { setting } from "./environment.ts";
import { describeEndpoint, iotRegistry } from "./iot-registry.ts";
import { kmsVault } from "./kms-vault.ts";
import { sqsQueue } from "./sqs-queue.ts";

/** Remembers a success, and not a failure. */
function once<T>(make: () => Promise<T>): () => Promise<T> {
  let made: Promise<T> | undefined;
  return () => {
    made ??= make().catch((error) => {
      made = undefined;
      throw error;
    });
    return made;
  };
}

export function awsServices(): Services {
  const control = new IoTClient({ maxAttempts: 6 });
  const host = once(() => describeEndpoint(control));
  const data = once(async () => {
    const accountsOwn = `https://${await host()}`;
    return new IoTDataPlaneClient({ endpoint: process.env.AWS_ENDPOINT_URL ?? accountsOwn, maxAttempts: 6 });
  });
  return {
    stack: setting("DROVER_STACK"),
    store: openStore(new DynamoDBClient({ maxAttempts: 6 }), setting("DROVER_TABLE")),
    queue: sqsQueue(new SQSClient({ useQueueUrlAsEndpoint: false }), setting("DROVER_QUEUE_URL")),
    broker: {
      async publish(topic, payload) {
        await (await data()).send(new PublishCommand({ topic, payload: Buffer.from(payload), qos: 1 }));
      },
    },
    registry: iotRegistry({ control, host, data }, setting("DROVER_DEVICE_POLICY")),
    vault: kmsVault(new KMSClient({ maxAttempts: 6 }), setting("DROVER_KEY")),
    ecrLogin: async (registry) => (setting("DROVER_ECR") === "on" ? ecrLogin(registry) : undefined),
    log: new Logger({ serviceName: "drover" }),
    now: Date.now,
  };
}
