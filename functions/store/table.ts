import { type AttributeValue, DeleteItemCommand, PutItemCommand, QueryCommand } from "@aws-sdk/client-dynamodb";
import { LRUCache } from "lru-cache";
import { digestText } from "../../core/util/digest.ts";
import { retry } from "../../core/util/retry.ts";
import { type Attributes, type Key, keyOf, type TableClient, toAttributes } from "./attributes.ts";
import { BatchReader } from "./batch-reader.ts";

/** `tag` is the digest of the body, and what a conditional write names. */
export type Item<T> = { key: Key; body: T; etag: string };

/** Sort keys from `first` to `last`, both included. */
export type Range = { pk: string; first: string; last: string };

export const tableFormat = 1;

/** Well under DynamoDB's 400 KB, so that the three items of a device fit into one page of a query. */
const inlineBytes = 200_000;

/** Drover's use of DynamoDB: JSON bodies of any size, consistent reads, and writes that are atomic for one item. */
export class Table {
  readonly #overflows = new LRUCache<string, string>({ maxSize: 32_000_000, sizeCalculation: (text) => text.length });
  readonly #batches: BatchReader;

  constructor(
    private readonly client: TableClient,
    private readonly name: string,
  ) {
    this.#batches = new BatchReader(client, name);
  }

  async get<T>(key: Key): Promise<Item<T> | undefined> {
    return (await this.getMany<T>([key]))[0];
  }

  /** Answers in the order of `keys`, but reads them in any. */
  getMany<T>(keys: readonly Key[]): Promise<(Item<T> | undefined)[]> {
    return Promise.all(keys.map((key) => this.#batches.get(key).then((item) => item && this.#decode<T>(item))));
  }

  /** One page, of the items after the sort key `after`. There may be more if `last` is given. */
  async page<T>(range: Range, limit?: number, after?: string): Promise<{ items: Item<T>[]; last?: string }> {
    const reply = await this.client.send(
      new QueryCommand({
        TableName: this.name,
        KeyConditionExpression: "pk = :pk AND sk BETWEEN :first AND :last",
        ExpressionAttributeValues: { ":pk": { S: range.pk }, ":first": { S: range.first }, ":last": { S: range.last } },
        ExclusiveStartKey: after === undefined ? undefined : toAttributes({ pk: range.pk, sk: after }),
        ConsistentRead: true,
        Limit: limit,
      }),
    );
    const items = await Promise.all(reply.Items?.map((item) => this.#decode<T>(item)) ?? []);
    return { items, last: reply.LastEvaluatedKey?.sk?.S };
  }

  async all<T>(range: Range): Promise<Item<T>[]> {
    const items: Item<T>[] = [];
    let after: string | undefined;
    do {
      const page = await this.page<T>(range, undefined, after);
      items.push(...page.items);
      after = page.last;
    } while (after !== undefined);
    return items;
  }

  /** For items that never change, or whose last writer may win. `rank` is for `deleteUpTo`. */
  async put(key: Key, body: unknown, rank?: number): Promise<void> {
    await this.client.send(new PutItemCommand({ TableName: this.name, Item: await this.#encode(key, body, rank) }));
  }

  /** Writes only over the item with this tag, or with none only where there is no item. Gives the new tag if it did. */
  async putIfMatch(key: Key, body: unknown, expected: string | undefined, rank?: number): Promise<string | undefined> {
    const item = await this.#encode(key, body, rank);
    const etag = item.etag?.S ?? "";
    // The SDK repeats a request whose answer was lost, and the repeat must not read as a lost race.
    const command = new PutItemCommand({
      TableName: this.name,
      Item: item,
      ConditionExpression: `${expected ? "tag = :expected" : "attribute_not_exists(pk)"} OR tag = :written`,
      ExpressionAttributeValues: { ":written": { S: etag }, ...(expected && { ":expected": { S: expected } }) },
    });
    return (await conditionHeld(this.client.send(command))) ? etag : undefined;
  }

  /** Applies `change` to the stored body until no other writer gets in between. Giving the same body writes nothing. */
  update<T>(key: Key, change: (body: T | undefined) => T): Promise<T> {
    const attempt = async (): Promise<T> => {
      const item = await this.get<T>(key);
      const body = change(item?.body);
      if (body === item?.body || (await this.putIfMatch(key, body, item?.etag))) return body;
      throw new WriteConflictError(key);
    };
    return retry(attempt, {
      attempts: 30,
      minDelayMs: 2,
      maxDelayMs: 200,
      retryIf: (error) => error instanceof WriteConflictError,
    });
  }

  /** Leaves the item if it has been written since it was read. */
  delete({ key, etag }: Item<unknown>): Promise<void> {
    return this.#deleteIf(key, "tag = :given", { S: etag });
  }

  /** Needs no read first. Leaves an item that was written with a higher rank, or with none. */
  deleteUpTo(key: Key, rank: number): Promise<void> {
    return this.#deleteIf(key, "ranked <= :given", { N: String(rank) });
  }

  async #deleteIf(key: Key, condition: string, given: AttributeValue): Promise<void> {
    const command = new DeleteItemCommand({
      TableName: this.name,
      Key: toAttributes(key),
      ConditionExpression: condition,
      ExpressionAttributeValues: { ":given": given },
    });
    await conditionHeld(this.client.send(command));
  }

  /** A large body goes first, in slices under its own digest, so that the item still changes in one write. */
  async #encode(key: Key, body: unknown, rank: number | undefined): Promise<Attributes> {
    const text = JSON.stringify(body);
    const etag = digestText(text);
    const item: Attributes = { ...toAttributes(key), format: { N: String(tableFormat) }, etag: { S: etag } };
    if (rank !== undefined) item.rankContainers = { N: String(rank) };
    if (Buffer.byteLength(text) <= inlineBytes) return { ...item, body: { S: text } };
    const data = Buffer.from(text).toString("base64");
    const size = inlineBytes - 2;
    for (let i = 0; i * size < data.length; i++) {
      await this.put({ pk: `overflow#${etag}`, sk: String(i).padStart(4, "0") }, data.slice(i * size, (i + 1) * size));
    }
    return item;
  }

  async #overflow(etag: string): Promise<string> {
    let text = this.#overflows.get(etag);
    if (text === undefined) {
      const slices = await this.all<string>({ pk: `overflow#${etag}`, first: "0000", last: "9999" });
      text = Buffer.from(slices.map(({ body }) => body).join(""), "base64").toString();
      if (digestText(text) !== etag) throw new Error(`the table lacks part of overflow#${etag}`);
      this.#overflows.set(etag, text);
    }
    return text;
  }

  async #decode<T>(item: Attributes): Promise<Item<T>> {
    const key = keyOf(item);
    if (Number(item.format?.N) !== tableFormat) {
      throw new Error(`${key.pk} ${key.sk} has format ${item.format?.N}, which needs a newer release of Drover`);
    }
    const etag = item.etag?.S ?? "";
    return { key, etag, body: JSON.parse(item.body?.S ?? (await this.#overflow(etag))) as T };
  }
}

/** Another writer got there first. Doing the whole step again is safe. */
export class WriteConflictError extends Error {
  override name = "WriteConflictError";

  constructor({ pk, sk }: Key) {
    super(`${pk} ${sk} was written by someone else meanwhile`);
  }
}

async function conditionHeld(write: Promise<unknown>): Promise<boolean> {
  try {
    await write;
    return true;
  } catch (error) {
    if (error instanceof Error && error.name === "ConditionalCheckFailedException") return false;
    throw error;
  }
}
