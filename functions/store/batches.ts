import { setTimeout as delay } from "node:timers/promises";
import { BatchGetItemCommand, BatchWriteItemCommand, type WriteRequest } from "@aws-sdk/client-dynamodb";
import DataLoader from "dataloader";
import { backoff } from "../../core/backoff.ts";
import { type Attributes, attributesOf, type Key, keyOf, type TableClient } from "./attributes.ts";

const fruitlessAttempts = 8;
const options = { cache: false, batchScheduleFn: (send: () => void): unknown => setImmediate(send) };

const idOf = ({ pk, sk }: Key): string => `${pk}\n${sk}`;

/** DynamoDB refuses a batch that names an item twice. The last stands. */
const distinct = (items: readonly Attributes[]): Attributes[] => [
  ...new Map(items.map((item) => [idOf(keyOf(item)), item])).values(),
];

/** `send` gives what DynamoDB has left unprocessed, which the SDK does not try again. */
async function untilProcessed<T>(requests: T[], send: (left: T[]) => Promise<T[]>): Promise<void> {
  for (let left = requests, fruitless = 0; left.length > 0; ) {
    if (fruitless >= fruitlessAttempts) throw new Error(`DynamoDB keeps leaving ${left.length} keys unprocessed`);
    if (fruitless > 0) await delay(Math.random() * backoff(fruitless, 25, 1000));
    const unprocessed = await send(left);
    fruitless = unprocessed.length < left.length ? 0 : fruitless + 1;
    left = unprocessed;
  }
}

/** What is asked for in one turn of the event loop, as by the events of a queue's batch, shares a request. */
export class Batches {
  readonly #reads = new DataLoader((keys: readonly Key[]) => this.#read(keys), { ...options, maxBatchSize: 100 });
  readonly #writes = new DataLoader((items: readonly Attributes[]) => this.#write(items), {
    ...options,
    maxBatchSize: 25,
  });

  constructor(
    private readonly client: TableClient,
    private readonly table: string,
  ) {}

  get(key: Key): Promise<Attributes | undefined> {
    return this.#reads.load(key);
  }

  put(item: Attributes): Promise<void> {
    return this.#writes.load(item);
  }

  async #read(keys: readonly Key[]): Promise<(Attributes | undefined)[]> {
    const found = new Map<string, Attributes>();
    await untilProcessed(distinct(keys.map(attributesOf)), async (Keys) => {
      const RequestItems = { [this.table]: { Keys, ConsistentRead: true } };
      const reply = await this.client.send(new BatchGetItemCommand({ RequestItems }));
      for (const item of reply.Responses?.[this.table] ?? []) found.set(idOf(keyOf(item)), item);
      return reply.UnprocessedKeys?.[this.table]?.Keys ?? [];
    });
    return keys.map((key) => found.get(idOf(key)));
  }

  async #write(items: readonly Attributes[]): Promise<undefined[]> {
    const puts = distinct(items).map((Item): WriteRequest => ({ PutRequest: { Item } }));
    await untilProcessed(puts, async (left) => {
      const reply = await this.client.send(new BatchWriteItemCommand({ RequestItems: { [this.table]: left } }));
      return reply.UnprocessedItems?.[this.table] ?? [];
    });
    return items.map(() => undefined);
  }
}
