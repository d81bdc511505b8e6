import { Agent } from "node:http";
import { type Duplex, duplexPair } from "node:stream";
import { CreateTableCommand, DynamoDBClient, waitUntilTableExists } from "@aws-sdk/client-dynamodb";
import dynalite from "dynalite";

export const tableName = "drover";

/** HTTP expects these of a socket, and they mean nothing to a pair of streams. */
function asSocket(stream: Duplex): Duplex {
  const ignore = (): Duplex => stream;
  return Object.assign(stream, {
    setKeepAlive: ignore,
    setNoDelay: ignore,
    setTimeout: ignore,
    ref: ignore,
    unref: ignore,
  });
}

/** Dynalite checks no credentials, so it gets no port: any user of the machine could reach one. */
export function openDatabase(path?: string): DynamoDBClient {
  const server = dynalite({ path, createTableMs: 0 });
  const httpAgent = Object.assign(new Agent({ keepAlive: true, maxSockets: 64 }), {
    createConnection(): Duplex {
      const [ours, theirs] = duplexPair();
      server.emit("connection", asSocket(theirs));
      return asSocket(ours);
    },
  });
  server.keepAliveTimeout = 0;
  return new DynamoDBClient({
    endpoint: "http://dynalite.invalid",
    region: "local",
    credentials: { accessKeyId: "local", secretAccessKey: "local" },
    // Spelled out, so that nothing of the user's AWS configuration applies.
    defaultsMode: "standard",
    useFipsEndpoint: false,
    useDualstackEndpoint: false,
    requestHandler: { httpAgent },
  });
}

export async function createTable(client: DynamoDBClient): Promise<void> {
  await client.send(
    new CreateTableCommand({
      TableName: tableName,
      BillingMode: "PAY_PER_REQUEST",
      AttributeDefinitions: ["pk", "sk"].map((AttributeName) => ({ AttributeName, AttributeType: "S" })),
      KeySchema: [
        { AttributeName: "pk", KeyType: "HASH" },
        { AttributeName: "sk", KeyType: "RANGE" },
      ],
    }),
  );
  await waitUntilTableExists({ client, minDelay: 0.01, maxDelay: 0.1, maxWaitTime: 30 }, { TableName: tableName });
}
