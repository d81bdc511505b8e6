import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import dynalite from "dynalite";

/**
 * Starts an in-memory dynalite and connects over HTTP, as a Lambda connects to DynamoDB. `drover local` bypasses HTTP.
 */
export async function dynaliteOverHttp(): Promise<DynamoDBClient> {
  const server = dynalite({ createTableMs: 0 }).listen(0, "127.0.0.1").unref();
  server.keepAliveTimeout = 0;
  await once(server, "listening");
  return new DynamoDBClient({
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    region: "local",
    credentials: { accessKeyId: "local", secretAccessKey: "local" },
    defaultsMode: "standard",
  });
}
