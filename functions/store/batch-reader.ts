import { BatchGetItemCommand } from "@aws-sdk/client-dynamodb";
import DataLoader from "dataloader";
import { retry } from "../../core/util/retry.ts";
import { type Attributes, type Key, type TableClient, toAttributes, toKey } from "./attributes.ts";

const keyId = ({ pk, sk }: Key): string => `${pk}\n${sk}`;

class NothingProcessedError extends Error {}

/** Combines the reads that are requested in one turn of the event loop into one `BatchGetItem`. */
export class BatchReader {
  readonly #loader = new DataLoader((keys: readonly Key[]) => this.#read(keys), {
    cache: false,
    maxBatchSize: 100,
    batchScheduleFn: (send) => setImmediate(send),
  });

  constructor(
    private readonly client: TableClient,
    private readonly table: string,
  ) {}

  get(key: Key): Promise<Attributes | undefined> {
    return this.#loader.load(key);
  }

  async #read(keys: readonly Key[]): Promise<(Attributes | undefined)[]> {
    const found = new Map<string, Attributes>();
    // DynamoDB rejects a batch that names an item twice.
    let unprocessed = [...new Map(keys.map((key) => [keyId(key), toAttributes(key)])).values()];
    // DynamoDB may process only part of a batch, and the SDK does not retry the rest.
    while (unprocessed.length > 0) {
      unprocessed = await retry(() => this.#readSome(unprocessed, found), {
        attempts: 8,
        minDelayMs: 10,
        maxDelayMs: 1000,
        retryIf: (error) => error instanceof NothingProcessedError,
      });
    }
    return keys.map((key) => found.get(keyId(key)));
  }

  /** Adds the items that DynamoDB returns to `found`, and returns the keys that it left unprocessed. */
  async #readSome(Keys: Attributes[], found: Map<string, Attributes>): Promise<Attributes[]> {
    const RequestItems = { [this.table]: { Keys, ConsistentRead: true } };
    const reply = await this.client.send(new BatchGetItemCommand({ RequestItems }));
    for (const item of reply.Responses?.[this.table] ?? []) found.set(keyId(toKey(item)), item);
    const unprocessed = reply.UnprocessedKeys?.[this.table]?.Keys ?? [];
    if (unprocessed.length === Keys.length) throw new NothingProcessedError("DynamoDB processed no key of a batch");
    return unprocessed;
  }
}
